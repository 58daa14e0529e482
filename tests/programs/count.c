/* Stands in for an operator's program, with libbpf's conventions: BTF maps, global data and CO-RE.
 * The tests make variants of it with -D. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#ifndef SECTION
#define SECTION "xdp"
#endif
#ifndef VERDICT
#define VERDICT XDP_PASS
#endif
#ifndef STEP
#define STEP 1
#endif
#ifndef BACKENDS
#define BACKENDS 4
#endif

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
	__uint(pinning, LIBBPF_PIN_BY_NAME);
} packets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, BACKENDS);
	__type(key, __u32);
	__type(value, __u32);
} backends SEC(".maps");

/* Not the kernel's layout, so the verifier takes the program only once the field has been relocated. */
struct xdp_md___relocated {
	__u32 not_in_the_kernel[64];
	__u32 ingress_ifindex;
} __attribute__((preserve_access_index));

const volatile __u32 verdict = VERDICT;
__u64 step = STEP;
__u32 last_interface;

SEC(SECTION)
int count(struct xdp_md___relocated *context)
{
	__u32 first = 0;
	__u64 *counted = bpf_map_lookup_elem(&packets, &first);

#ifndef UNCHECKED
	if (!counted)
		return XDP_ABORTED;
#else
	counted = bpf_map_lookup_elem(&backends, &first);
#endif
	__sync_fetch_and_add(counted, step);
	last_interface = context->ingress_ifindex;
	return verdict;
}

#ifdef SECOND
SEC("xdp")
int second(struct xdp_md *context)
{
	return XDP_PASS;
}
#endif

char LICENSE[] SEC("license") = "Dual MIT/GPL";
