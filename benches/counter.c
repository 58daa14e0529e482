/* The least that a program which counts packets can do: the yardstick for the probe. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} packets SEC(".maps");

SEC("xdp")
int counter(struct xdp_md *context)
{
	__u32 first = 0;
	__u64 *counted = bpf_map_lookup_elem(&packets, &first);

	if (counted)
		*counted += 1;
	return XDP_PASS;
}
