/* Stands in for an operator's firewall, beside what else such an object may hold. The tests make variants of it with -D. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#ifndef SECTION
#define SECTION "xdp"
#endif
#ifndef ROOM
#define ROOM 4
#endif
#ifndef ALLOWED_VALUE
#define ALLOWED_VALUE __u32
#endif

#define MAP(name, kind, key_bytes, value_bytes, ...) \
	struct {                                     \
		__uint(type, BPF_MAP_TYPE_##kind);   \
		__uint(max_entries, ROOM);           \
		__uint(key_size, key_bytes);         \
		__uint(value_size, value_bytes);     \
		__VA_ARGS__                          \
	} name SEC(".maps")

/* By IP protocol. */
MAP(allowed, HASH, 4, sizeof(ALLOWED_VALUE));

#ifdef EVERY_KIND
MAP(array, ARRAY, 4, 4);
MAP(per_cpu, PERCPU_HASH, 4, 4);
MAP(prefixes, LPM_TRIE, 8, 4, __uint(map_flags, BPF_F_NO_PREALLOC););
MAP(ports, DEVMAP, 4, 4);
MAP(cpus, CPUMAP, 4, 4);
MAP(stages, PROG_ARRAY, 4, 4);
MAP(waiting, QUEUE, 0, 4);
MAP(newest, STACK, 0, 4);
MAP(flows, HASH, 4, 4, __uint(pinning, LIBBPF_PIN_BY_NAME););
#endif
#if defined(EVERY_KIND) || defined(RECENT)
MAP(recent, LRU_HASH, 4, 4);
#endif
#ifdef SOCKETS
MAP(sockets, XSKMAP, 4, 4);
#endif

#ifdef KFUNC
extern void bpf_rcu_read_lock(void) __ksym;
extern void bpf_rcu_read_unlock(void) __ksym;
#endif
#ifdef KCONFIG
extern int LINUX_KERNEL_VERSION __kconfig;
#endif
#ifdef GLOBAL_LOCK
struct bpf_spin_lock lock SEC(".data.lock");
#endif
#ifdef COUNTS
__u64 packets;
#endif

static __noinline int is_allowed(__u32 protocol)
{
	return protocol == 1 || bpf_map_lookup_elem(&allowed, &protocol);
}

SEC(SECTION)
int firewall(struct xdp_md *context)
{
	__u8 *frame = (void *)(long)context->data;

#ifdef KFUNC
	bpf_rcu_read_lock();
	bpf_rcu_read_unlock();
#endif
#ifdef KCONFIG
	if (!LINUX_KERNEL_VERSION)
		return XDP_DROP;
#endif
#ifdef GLOBAL_LOCK
	bpf_spin_lock(&lock);
	bpf_spin_unlock(&lock);
#endif
#ifdef COUNTS
	packets++;
#endif
#ifdef READS_FLOWS
	if (bpf_map_lookup_elem(&flows, &(__u32){0}))
		return XDP_DROP;
#endif
	if (frame + 24 > (__u8 *)(long)context->data_end || frame[12] != 0x08 || frame[13] != 0)
		return XDP_PASS;
	return is_allowed(frame[23]) ? XDP_PASS : XDP_DROP;
}

#ifdef OTHERS
struct __sk_buff___relocated {
	__u32 mark;
} __attribute__((preserve_access_index));

SEC("tc")
int egress(struct __sk_buff___relocated *packet)
{
	return is_allowed(packet->mark);
}

SEC("tp_btf/no_such_event")
int traced(void *context)
{
	return 0;
}

SEC("xdp")
int outside(struct xdp_md *context)
{
	return XDP_PASS;
}
#endif

char LICENSE[] SEC("license") = "Dual MIT/GPL";
