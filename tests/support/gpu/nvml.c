/* A stand-in for libnvidia-ml.so.1. -DOLD_DRIVER leaves out the newer calls, and -DWIDE_PROCESSES
 * gives the longer process record of the early 535 drivers. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "state.h"

enum {
    SUCCESS = 0, UNINITIALIZED = 1, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NO_PERMISSION = 4,
    NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, DRIVER_NOT_LOADED = 9, TIMEOUT = 10,
};
enum { XID_EVENT = 8, SAMPLE_MICROSECONDS = 200000 };

typedef volatile Device *Handle;
typedef unsigned long long u64;
typedef struct { u64 total, free, used; } Memory;
typedef struct { unsigned version; u64 total, reserved, free, used; } MemoryV2;
typedef struct { unsigned pid; u64 time; unsigned cores, memory, encoder, decoder; } Sample;
typedef struct { Handle device; u64 type, data; unsigned gpu_instance, compute_instance; } Event;
typedef struct { int64_t next; char registered[MAX_DEVICES]; } EventSet;
typedef struct {
    unsigned pid;
    u64 bytes;
    unsigned gpu_instance, compute_instance;
#ifdef WIDE_PROCESSES
    u64 protected_bytes;
#endif
} Process;

static int references;

static int enter(Handle device) {
    if (!references) return UNINITIALIZED;
    while (state->hung) usleep(20000);
    if (!device) return SUCCESS;
    return device->parent < 0 ? device->error : state->devices[device->parent].error;
}

#define ENTER(device) do { int error = enter(device); if (error) return error; } while (0)
#define ENTER_CARD(device) do { ENTER(device); if (device->parent >= 0) return NOT_SUPPORTED; } while (0)
#define INDEX(device) ((int)(device - state->devices))
#define ANSWER(out, value) return (*(out) = (value), SUCCESS)

static int text(char *out, unsigned size, const char *value) {
    return snprintf(out, size, "%s", value) < (int)size ? SUCCESS : INSUFFICIENT_SIZE;
}

int nvmlInitWithFlags(unsigned flags) {
    Dl_info self;
    if (!state && !(dladdr(&references, &self) && map_state(self.dli_fname))) return DRIVER_NOT_LOADED;
    state->inits++;
    if (state->init_error) return state->init_error;
    set_lock(CLIENT_LOCK, F_RDLCK, F_SETLKW);
    references++;
    return enter(NULL);
}

int nvmlShutdown(void) {
    ENTER(NULL);
    if (!--references) set_lock(CLIENT_LOCK, F_UNLCK, F_SETLK);
    return SUCCESS;
}

const char *nvmlErrorString(int error) { return "Simulated Error"; }

/* Identity */

int nvmlSystemGetDriverVersion(char *out, unsigned size) { ENTER(NULL); return text(out, size, "580.0.simulated"); }
int nvmlDeviceGetCount_v2(unsigned *out) { ENTER(NULL); ANSWER(out, state->cards); }
int nvmlDeviceGetIndex(Handle d, unsigned *out) { ENTER_CARD(d); ANSWER(out, INDEX(d)); }
int nvmlDeviceGetUUID(Handle d, char *out, unsigned size) { ENTER(d); return text(out, size, (char *)d->uuid); }

int nvmlDeviceGetName(Handle d, char *out, unsigned size) {
    ENTER(d);
    return text(out, size, d->parent < 0 ? "Simulated GPU" : "Simulated GPU MIG");
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Handle *out) {
    ENTER(NULL);
    if (index >= state->cards) return INVALID_ARGUMENT;
    ENTER(&state->devices[index]);
    ANSWER(out, &state->devices[index]);
}

int nvmlDeviceGetP2PStatus(Handle a, Handle b, int capability, unsigned *out) {
    ENTER_CARD(a);
    ENTER_CARD(b);
    ANSWER(out, state->no_peer_access ? 1 : 0);
}

int nvmlDeviceGetMigMode(Handle d, unsigned *current, unsigned *pending) { ENTER_CARD(d); ANSWER(current, *pending = d->mig); }
int nvmlDeviceGetMaxMigDeviceCount(Handle d, unsigned *out) { ENTER_CARD(d); ANSWER(out, 7); }
int nvmlDeviceGetGpuInstanceId(Handle d, unsigned *out) { ENTER(d); ANSWER(out, INDEX(d)); }

int nvmlDeviceGetMigDeviceHandleByIndex(Handle d, unsigned index, Handle *out) {
    ENTER_CARD(d);
    for (int i = state->cards; i < state->device_count; i++)
        if (state->devices[i].parent == INDEX(d) && !index--) ANSWER(out, &state->devices[i]);
    return NOT_FOUND;
}

/* Memory and processes */

int nvmlDeviceGetMemoryInfo(Handle d, Memory *out) {
    ENTER(d);
    state->memory_calls++;
    if (d->mig) return NO_PERMISSION;
    if (d->no_framebuffer) return NOT_SUPPORTED;
    u64 used = used_bytes(INDEX(d));
    ANSWER(out, ((Memory){d->capacity + d->reserved, d->capacity - used, used + d->reserved}));
}

static int list_processes(Handle d, int kind, unsigned *count, Process *out) {
    ENTER(d);
    state->list_calls++;
    if (d->mig) return NO_PERMISSION;
    unsigned room = *count, found = 0;
    for (int i = 0; i < MAX_SLOTS; i++) {
        volatile Slot *slot = &state->slots[i];
        if (!(slot->kinds & kind) || slot->device != INDEX(d)) continue;
        int pid = owner(i);
        if (pid <= 0 && slot->fixed_pid < 0) continue;
        if (found < room) out[found] = (Process){pid, state->no_process_memory ? ~0ULL : slot->bytes, ~0U, ~0U};
        found++;
    }
    *count = found;
    return found > room ? INSUFFICIENT_SIZE : SUCCESS;
}

#define PROCESS_LISTS(version) \
    int nvmlDeviceGetComputeRunningProcesses##version(Handle d, unsigned *n, Process *out) { return list_processes(d, COMPUTE, n, out); } \
    int nvmlDeviceGetGraphicsRunningProcesses##version(Handle d, unsigned *n, Process *out) { return list_processes(d, GRAPHICS, n, out); } \
    int nvmlDeviceGetMPSComputeRunningProcesses##version(Handle d, unsigned *n, Process *out) { return list_processes(d, MPS, n, out); }

PROCESS_LISTS(_v2)

/* Utilisation */

static unsigned wanted_percent(Handle d) {
    unsigned sum = 0;
    for (int i = 0; i < MAX_SLOTS; i++)
        if (state->slots[i].device == INDEX(d) && owner(i) >= 0) sum += state->slots[i].busy_percent;
    return sum;
}

int nvmlDeviceGetUtilizationRates(Handle d, unsigned out[2]) {
    ENTER_CARD(d);
    if (d->mig) return NOT_SUPPORTED;
    unsigned wanted = wanted_percent(d);
    out[0] = wanted < 100 ? wanted : 100;
    ANSWER(&out[1], out[0] / 2);
}

int nvmlDeviceGetProcessUtilization(Handle d, Sample *out, unsigned *count, u64 since) {
    ENTER_CARD(d);
    if (d->mig) return NOT_SUPPORTED;
    u64 time = (u64)(seconds_on(CLOCK_REALTIME) * 1e6) / SAMPLE_MICROSECONDS * SAMPLE_MICROSECONDS;
    if (time <= since) return NOT_FOUND;
    Sample samples[MAX_SLOTS + 3];
    unsigned found = 0, room = out ? *count : 0, wanted = wanted_percent(d);
    for (int i = 0; i < MAX_SLOTS; i++) {
        unsigned percent = state->slots[i].busy_percent * 100 / (wanted > 100 ? wanted : 100);
        int pid = percent && state->slots[i].device == INDEX(d) ? owner(i) : -1;
        if (pid > 0) samples[found++] = (Sample){pid, time, percent, percent / 2};
    }
    if (d->junk_utilization) {
        samples[found++] = (Sample){0, time, 50, 50};
        samples[found++] = (Sample){1, time, 37100, 0};
        samples[found++] = (Sample){2, since - 2000000, 50, 50};
    }
    *count = found;
    if (!found) return NOT_FOUND;
    if (found > room) return INSUFFICIENT_SIZE;
    memcpy(out, samples, found * sizeof *out);
    return SUCCESS;
}

/* Vitals */

int nvmlDeviceGetTemperature(Handle d, int sensor, unsigned *out) { ENTER_CARD(d); ANSWER(out, 40 + INDEX(d)); }
int nvmlDeviceGetPowerUsage(Handle d, unsigned *out) { ENTER_CARD(d); ANSWER(out, wanted_percent(d) ? 350000 : 70000); }
int nvmlDeviceGetEnforcedPowerLimit(Handle d, unsigned *out) { ENTER_CARD(d); ANSWER(out, 700000); }
int nvmlDeviceGetClockInfo(Handle d, int clock, unsigned *out) { ENTER_CARD(d); ANSWER(out, clock == 2 ? 2600 : 1980); }
int nvmlDeviceGetCurrentClocksThrottleReasons(Handle d, u64 *out) { ENTER_CARD(d); ANSWER(out, d->throttle_reasons); }

int nvmlDeviceGetTotalEccErrors(Handle d, int uncorrected, int counter, u64 *out) {
    ENTER_CARD(d);
    ANSWER(out, uncorrected ? d->ecc_uncorrected : d->ecc_corrected);
}

int nvmlDeviceGetRemappedRows(Handle d, unsigned *correctable, unsigned *uncorrectable, unsigned *pending, unsigned *failed) {
    ENTER_CARD(d);
    *correctable = *failed = 0;
    *pending = d->remapped_rows > 0;
    ANSWER(uncorrectable, d->remapped_rows);
}

/* Xid events. Like the driver, a set gets only those that follow its making. */

int nvmlEventSetCreate(EventSet **out) {
    ENTER(NULL);
    *out = calloc(1, sizeof **out);
    ANSWER(&(*out)->next, state->xid_count);
}

int nvmlDeviceRegisterEvents(Handle d, u64 types, EventSet *set) {
    ENTER_CARD(d);
    ANSWER(&set->registered[INDEX(d)], (types & XID_EVENT) != 0);
}

int nvmlEventSetFree(EventSet *set) { free(set); return SUCCESS; }

int nvmlEventSetWait_v2(EventSet *set, Event *out, unsigned milliseconds) {
    double deadline = seconds_on(CLOCK_MONOTONIC) + milliseconds / 1e3;
    for (;; usleep(50000)) {
        ENTER(NULL);
        while (set->next < state->xid_count) {
            Xid xid = state->xids[set->next++ % MAX_XIDS];
            int parent = state->devices[xid.device].parent, card = parent < 0 ? xid.device : parent;
            if (set->registered[card])
                ANSWER(out, ((Event){&state->devices[card], XID_EVENT, xid.code, parent < 0 ? ~0U : xid.device, ~0U}));
        }
        if (seconds_on(CLOCK_MONOTONIC) >= deadline) return TIMEOUT;
    }
}

#ifndef OLD_DRIVER
PROCESS_LISTS(_v3)

int nvmlDeviceGetMemoryInfo_v2(Handle d, MemoryV2 *out) {
    Memory v1;
    int error = nvmlDeviceGetMemoryInfo(d, &v1);
    if (error) return error;
    ANSWER(out, ((MemoryV2){out->version, v1.total, d->reserved, v1.free, v1.used - d->reserved}));
}

int nvmlDeviceGetTemperatureV(Handle d, unsigned out[3]) { return nvmlDeviceGetTemperature(d, out[1], &out[2]); }
int nvmlDeviceGetCurrentClocksEventReasons(Handle d, u64 *out) { return nvmlDeviceGetCurrentClocksThrottleReasons(d, out); }

/* These two only tell the generations of driver apart. */
int nvmlDeviceGetConfComputeMemSizeInfo(void) { return NOT_SUPPORTED; }
#ifndef WIDE_PROCESSES
int nvmlDeviceGetRunningProcessDetailList(void) { return NOT_SUPPORTED; }
#endif
#endif
