// Writes the fixed part of a wait record: the system call that the thread is blocked in, and the file, socket or pipe
// behind the call's descriptor. BPF resolves the descriptor because /proc would be read too late, when the number could
// belong to another file.
#include "waits.h"

#define PATH_STEPS 24 // the most directories and mount points to walk up through

static __always_inline bool takes_descriptor(__s64 call)
{
    switch (call) {
    case __NR_read:
    case __NR_write:
    case __NR_readv:
    case __NR_writev:
    case __NR_pread64:
    case __NR_pwrite64:
    case __NR_preadv:
    case __NR_pwritev:
    case __NR_preadv2:
    case __NR_pwritev2:
    case __NR_sendfile:
    case __NR_splice:
    case __NR_copy_file_range:
    case __NR_fsync:
    case __NR_fdatasync:
    case __NR_syncfs:
    case __NR_sync_file_range:
    case __NR_fallocate:
    case __NR_ftruncate:
    case __NR_fstat:
    case __NR_getdents64:
    case __NR_flock:
    case __NR_fcntl:
    case __NR_ioctl:
    case __NR_connect:
    case __NR_accept:
    case __NR_accept4:
    case __NR_sendto:
    case __NR_recvfrom:
    case __NR_sendmsg:
    case __NR_recvmsg:
    case __NR_sendmmsg:
    case __NR_recvmmsg:
    case __NR_shutdown:
        return true;
    default:
        return false;
    }
}

static __always_inline __s64 descriptor_of(const struct wait_params *params, __s64 call)
{
    return takes_descriptor(call) ? (int)system_call_argument(params->params.saved_registers, 0) : params->polled;
}

static __always_inline struct file *file_of(struct task_struct *task, __u64 descriptor)
{
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    if (descriptor >= BPF_CORE_READ(table, max_fds))
        return NULL;
    return (struct file *)read_word((__u64)BPF_CORE_READ(table, fd) + descriptor * sizeof(__u64));
}

static __always_inline void describe_socket(struct open_object *object, struct socket *socket)
{
    struct sock *sock = BPF_CORE_READ(socket, sk);
    object->kind = FILE_SOCKET;
    object->socket.type = BPF_CORE_READ(socket, type);
    object->socket.family = BPF_CORE_READ(sock, __sk_common.skc_family);
    object->socket.local_port = BPF_CORE_READ(sock, __sk_common.skc_num);
    object->socket.remote_port = __builtin_bswap16(BPF_CORE_READ(sock, __sk_common.skc_dport));
    if (object->socket.family == AF_INET6 && bpf_core_field_exists(struct sock_common, skc_v6_daddr)) {
        BPF_CORE_READ_INTO(&object->socket.local, sock, __sk_common.skc_v6_rcv_saddr);
        BPF_CORE_READ_INTO(&object->socket.remote, sock, __sk_common.skc_v6_daddr);
    } else {
        BPF_CORE_READ_INTO((__be32 *)object->socket.local, sock, __sk_common.skc_rcv_saddr);
        BPF_CORE_READ_INTO((__be32 *)object->socket.remote, sock, __sk_common.skc_daddr);
    }
}

// Collects the file's path relative to the task's root directory, innermost component first.
static __always_inline void describe_path(struct open_object *object, struct task_struct *task, struct file *file)
{
    const __u64 mount_offset = bpf_core_field_offset(struct mount, mnt);
    struct dentry *root = BPF_CORE_READ(task, fs, root.dentry), *entry = BPF_CORE_READ(file, f_path.dentry);
    struct mount *root_mount = (void *)BPF_CORE_READ(task, fs, root.mnt) - mount_offset;
    struct mount *mount = (void *)BPF_CORE_READ(file, f_path.mnt) - mount_offset;
    // The verifier does not track ring memory, so keeping the size there gives every iteration the same state.
    volatile __u32 *size = &object->path_size;

    object->kind = FILE_PATH;
    for (int step = 0; step < PATH_STEPS && *size < PATH_BYTES; step++) {
        if (entry == root && mount == root_mount)
            return;
        if (entry == BPF_CORE_READ(mount, mnt.mnt_root)) {
            struct mount *above = BPF_CORE_READ(mount, mnt_parent);
            if (above == mount)
                return;
            entry = BPF_CORE_READ(mount, mnt_mountpoint);
            mount = above;
            continue;
        }
        long length = bpf_probe_read_kernel_str(object->path + (*size & (PATH_BYTES - 1)), PATH_PART_BYTES,
                                                BPF_CORE_READ(entry, d_name.name));
        *size += length & ~(length >> 63); // max(length, 0), without a branch for the verifier to follow
        struct dentry *parent = BPF_CORE_READ(entry, d_parent);
        if (parent == entry) {
            object->kind = FILE_UNLINKED;
            return;
        }
        entry = parent;
    }
    object->kind = FILE_PATH_TRUNCATED;
}

__noinline int write_wait(struct wait *wait, const struct wait_params *params)
{
    if (!wait || !params)
        return 0;
    wait->record = params->params.record;
    wait->info = params->info;
    wait->lock = (struct lock_wait){ .kind = LOCK_NONE };
    if (locks_enabled && params->lock)
        bpf_probe_read_kernel(&wait->lock, sizeof(wait->lock), (void *)params->lock);
    if (locks_enabled && wait->lock.kind == LOCK_UNKNOWN) {
        __u64 mutex = params->may_be_mutex ? system_call_argument(params->params.saved_registers, 0) : 0;
        wait->lock = (struct lock_wait){ .address = mutex, .timeout_ns = params->timeout_ns };
    }
    // With WAIT_MISSED the thread has run since the wait, so its saved registers belong to something else. With
    // WAIT_REPORTED weft already has the system call.
    bool in_call = (params->params.flags & SNAPSHOT_USER) && !(params->info.flags & (WAIT_MISSED | WAIT_REPORTED));
    // A 32-bit program numbers its system calls differently.
    in_call = in_call && !runs_32_bit_code(params->params.saved_registers);
    wait->system_call = in_call ? system_call_number(params->params.saved_registers) : -1;
    wait->object.kind = FILE_NONE;
    wait->object.path_size = 0;

    struct task_struct *task = (struct task_struct *)params->params.task;
    struct file *file = off_cpu_enabled && in_call ? file_of(task, descriptor_of(params, wait->system_call)) : NULL;
    if (!file)
        return 0;
    wait->object.inode = BPF_CORE_READ(file, f_inode, i_ino);
    __u32 format = BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT;
    if (format == S_IFSOCK)
        describe_socket(&wait->object, BPF_CORE_READ(file, private_data));
    else if (format == S_IFIFO)
        wait->object.kind = FILE_PIPE;
    else
        describe_path(&wait->object, task, file);
    return 0;
}
