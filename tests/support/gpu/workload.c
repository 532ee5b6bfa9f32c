/* Acts like a CUDA test on the simulated cards. SimulatedGpus.workload explains the flags. */
#define _GNU_SOURCE
#include <signal.h>
#include <sys/resource.h>

#include "state.h"

#define MIB (1024.0 * 1024)

static char **arguments;

static const char *flag(const char *name) {
    for (char **argument = arguments + 1; argument[0] && argument[1]; argument += 2)
        if (!strcmp(argument[0], name)) return argument[1];
    return NULL;
}

static double number(const char *name, double fallback) { return flag(name) ? atof(flag(name)) : fallback; }

static void fail(const char *message) {
    fprintf(stderr, "CUDA error: %s\n", message);
    exit(1);
}

static void pause_for(double seconds) {
    if (seconds > 0) nanosleep(&(struct timespec){seconds, (seconds - (long)seconds) * 1e9}, NULL);
}

static void await_file(const char *path) {
    while (path && access(path, F_OK)) usleep(10000);
}

static int device_named(const char *name) {
    char *end;
    long ordinal = strtol(name, &end, 10);
    if (!*end) return ordinal >= 0 && ordinal < state->cards ? state->cuda_order[ordinal] : -1;
    for (int i = 0; i < state->device_count; i++)
        if (!strncmp((char *)state->devices[i].uuid, name, strlen(name))) return i;
    return -1;
}

/* As in CUDA, the list ends at its first invalid entry. */
static int visible_devices(int *devices) {
    int count = 0;
    char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (!list)
        for (; count < state->cards; count++) devices[count] = state->cuda_order[count];
    else
        for (char *name = strtok(strdup(list), ","); name && count < MAX_DEVICES; name = strtok(NULL, ",")) {
            if ((devices[count] = device_named(name)) < 0) break;
            count++;
        }
    return count;
}

/* A card in MIG mode runs work on its first slice. */
static int usable(int device) {
    for (int i = state->cards; i < state->device_count; i++)
        if (state->devices[i].parent == device) return i;
    return device;
}

static void allocate(volatile Slot *slot, volatile int64_t *account, int64_t bytes) {
    set_lock(ALLOCATOR_LOCK, F_WRLCK, F_SETLKW);
    volatile Device *device = &state->devices[slot->device];
    if (device->error) fail("unspecified launch failure");
    if (used_bytes(slot->device) + slot->bytes + slot->managed_bytes + bytes > device->capacity) fail("out of memory");
    *account += bytes;
    set_lock(ALLOCATOR_LOCK, F_UNLCK, F_SETLK);
}

static volatile Slot *create_context(int device, int kinds) {
    static int next; /* past this process's own slots, which look free to it */
    set_lock(ALLOCATOR_LOCK, F_WRLCK, F_SETLKW);
    while (next < MAX_SLOTS && owner(next) >= 0) next++;
    if (next == MAX_SLOTS) fail("too many contexts");
    volatile Slot *slot = &state->slots[next];
    *slot = (Slot){.kinds = kinds, .device = device, .fixed_pid = -1};
    set_lock(next++, F_WRLCK, F_SETLKW);
    allocate(slot, &slot->bytes, state->context_bytes);
    return slot;
}

int main(int count, char **values) {
    arguments = values;
    if (!map_state(values[0])) fail("CUDA driver version is insufficient for CUDA runtime version");
    await_file(flag("--after"));

    int devices[MAX_DEVICES], visible = visible_devices(devices);
    int first = number("--device", 0), cards = number("--cards", 1);
    if (!visible) fail("no CUDA-capable device is detected");
    if (first + cards > visible) fail("invalid device ordinal");

    volatile Slot *slots[MAX_DEVICES];
    for (int i = 0; i < cards; i++) slots[i] = create_context(usable(devices[first + i]), number("--kinds", COMPUTE));
    pause_for(number("--delay", 0));
    for (int i = 0; i < cards; i++) {
        allocate(slots[i], &slots[i]->bytes, number("--mib", 0) * MIB);
        allocate(slots[i], &slots[i]->managed_bytes, number("--managed-mib", 0) * MIB);
        slots[i]->busy_percent = number("--busy", 0) * 100 + 0.5;
    }
    if (flag("--ready")) close(creat(flag("--ready"), 0666));

    double seconds = number("--seconds", 0), before = number("--spike-at", seconds / 2);
    int64_t spike = number("--spike-mib", 0) * MIB;
    pause_for(before);
    if (spike) {
        for (int i = 0; i < cards; i++) allocate(slots[i], &slots[i]->bytes, spike);
        pause_for(number("--spike-ms", 20) / 1e3);
        for (int i = 0; i < cards; i++) slots[i]->bytes -= spike;
    }
    pause_for(seconds - before);
    await_file(flag("--until"));

    if (flag("--signal")) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        raise(number("--signal", 0));
    }
    for (int i = 0; i < cards; i++) slots[i]->kinds = 0;
    return number("--exit-code", 0);
}
