/* The simulated driver's state: one file, mapped by the library, the workloads and state.py.
 *
 * A workload holds an fcntl lock on its slot. The kernel drops the lock when the process dies and
 * tells each asker the owner's PID in the asker's namespace, which is how the real driver behaves.
 */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { MAX_DEVICES = 32, MAX_SLOTS = 512, MAX_XIDS = 256 };
enum { COMPUTE = 1, GRAPHICS = 2, MPS = 4 };
enum { ALLOCATOR_LOCK = MAX_SLOTS, CLIENT_LOCK };

typedef struct {
    char uuid[64];
    int64_t parent; /* the card that a MIG slice is part of, else -1 */
    int64_t capacity, reserved, unowned;
    int64_t error, mig, no_framebuffer, junk_utilization;
    int64_t throttle_reasons, ecc_corrected, ecc_uncorrected, remapped_rows;
} Device;

typedef struct {
    int64_t kinds; /* 0 if the slot is free */
    int64_t device, bytes, managed_bytes, busy_percent;
    int64_t fixed_pid; /* -1 for a workload, whose lock gives its PID */
} Slot;

typedef struct {
    int64_t device, code;
} Xid;

typedef struct {
    int64_t cards, device_count, context_bytes;
    int64_t init_error, hung, no_peer_access, no_process_memory;
    int64_t inits, memory_calls, list_calls, xid_count;
    int64_t cuda_order[MAX_DEVICES];
    Device devices[MAX_DEVICES];
    Xid xids[MAX_XIDS];
    Slot slots[MAX_SLOTS];
} State;

static volatile State *state;
static int state_fd;

/* Maps the state that lies beside `program`. */
static int map_state(const char *program) {
    char copy[PATH_MAX], path[PATH_MAX];
    snprintf(copy, sizeof copy, "%s", program);
    snprintf(path, sizeof path, "%s/state", dirname(copy));
    state_fd = open(path, O_RDWR | O_CLOEXEC);
    void *mapped = mmap(NULL, sizeof(State), PROT_READ | PROT_WRITE, MAP_SHARED, state_fd, 0);
    state = mapped == MAP_FAILED ? NULL : mapped;
    return state != NULL;
}

static int set_lock(int byte, short type, int command) {
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
    return fcntl(state_fd, command, &lock) == 0;
}

/* The PID in a slot: -1 if there is none, 0 if it is outside the caller's namespace. */
static int owner(int slot) {
    if (!state->slots[slot].kinds) return -1;
    if (state->slots[slot].fixed_pid >= 0) return state->slots[slot].fixed_pid;
    struct flock lock = {.l_type = F_WRLCK, .l_start = slot, .l_len = 1};
    fcntl(state_fd, F_GETLK, &lock);
    return lock.l_type == F_UNLCK ? -1 : lock.l_pid;
}

/* Leaves out the caller's own slots, because a process cannot see its own locks. */
static int64_t used_bytes(int device) {
    int64_t used = state->devices[device].unowned;
    for (int i = 0; i < MAX_SLOTS; i++) {
        volatile Slot *slot = &state->slots[i];
        if (slot->kinds && slot->device == device && owner(i) >= 0)
            used += slot->bytes + slot->managed_bytes;
    }
    return used < state->devices[device].capacity ? used : state->devices[device].capacity;
}

static double seconds_on(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}
