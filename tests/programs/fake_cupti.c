/* A driver and a CUPTI whose kernels take the time that they are told. The structs are NVIDIA's. */
#include <stdint.h>
#include <string.h>
#include <time.h>

typedef struct __attribute__((packed, aligned(8))) {
    uint32_t kind; uint8_t cache, shared; uint16_t registers; uint32_t requested, executed;
    uint64_t start, end, completed; uint32_t device, context, stream; int32_t grid[3], block[3];
    int32_t static_shared, dynamic_shared; uint32_t local, local_total, correlation;
    int64_t grid_id; const char *name; uint8_t rest[104];
} Kernel;
typedef struct __attribute__((packed, aligned(8))) {
    uint32_t kind; uint8_t direction, source, target, flags; uint64_t bytes, start, end;
    uint8_t rest[64];
} Copy;
typedef struct {
    int site; const char *api; const void *parameters; int *status; const char *symbol;
    void *context; uint32_t context_id; uint64_t *scratch; uint32_t correlation;
} Call;

static void (*on_call)(void *, int, uint32_t, Call *);
static void (*lend)(uint8_t **, size_t *, size_t *);
static void (*give_back)(void *, uint32_t, uint8_t *, size_t, size_t);
static uint8_t *buffer;
static size_t size, filled;
static int is_listening, is_recording;
static uint64_t now = 1000;

#define SUCCEEDS(name) int name() { return 0; }
SUCCEEDS(cuptiEnableCallback) SUCCEEDS(cuCtxGetCurrent) SUCCEEDS(cuCtxSynchronize)
SUCCEEDS(cuFuncGetAttribute) SUCCEEDS(cuOccupancyMaxActiveBlocksPerMultiprocessor)
SUCCEEDS(cuCtxGetDevice) SUCCEEDS(cuFuncGetModule) SUCCEEDS(cuInit)
int cuDeviceGetAttribute(int *value) { *value = 2048; return 0; }
int cuptiGetCallbackName() { return 1; }
int cuptiSubscribe(void **handle, void *callback) { on_call = callback; return 0; }
int cuptiUnsubscribe() { on_call = 0; return 0; }
int cuptiEnableDomain(int is_on) { is_listening = is_on; return 0; }
int cuptiActivityRegisterCallbacks(void *one, void *two) { lend = one; give_back = two; return 0; }
int cuptiActivityEnable() { is_recording = 1; return 0; }
int cuptiActivityDisable() { is_recording = 0; return 0; }
int cuptiGetTimestamp(uint64_t *time) { *time = now++; return 0; }

int cuptiActivityFlushAll() {
    if (buffer) give_back(0, 0, buffer, size, filled);
    buffer = 0;
    return 0;
}

int cuptiActivityGetNextRecord(uint8_t *records, size_t valid, uint8_t **record) {
    if (!*record) *record = records;
    else *record += *(uint32_t *)*record == 10 ? sizeof(Kernel) : sizeof(Copy);
    return *record < records + valid ? 0 : 12;
}

static void happen(const char *api, void *parameters, const char *name, void *record, size_t bytes) {
    int status = 0;
    Call call = {1, api, parameters, &status, name};
    size_t most;
    if (on_call && is_listening) on_call(0, 1, 307, &call);
    if (!is_recording || !record) return;
    if (buffer && filled + bytes > size) cuptiActivityFlushAll();
    if (!buffer) lend(&buffer, &size, &most), filled = 0;
    memcpy(buffer + filled, record, bytes);
    filled += bytes;
}

void launch(const char *name, int nanoseconds, int blocks, int threads) {
    struct { const void *function; uint32_t shape[7]; void *rest[3]; } parameters =
        {name, {blocks, 1, 1, threads, 1, 1}};
    Kernel record = {10, .start = now, .end = now + nanoseconds, .grid = {blocks, 1, 1},
                     .block = {threads, 1, 1}, .name = name};
    now += nanoseconds + 1000;
    happen("cuLaunchKernel", &parameters, name, &record, sizeof record);
}

void copy(int bytes, int nanoseconds) {
    uint64_t parameters[4] = {0, 0, bytes};
    Copy record = {1, 8, .bytes = bytes, .start = now, .end = now + nanoseconds};
    now += nanoseconds + 1000;
    happen("cuMemcpyDtoDAsync_v2", parameters, 0, &record, sizeof record);
}

void synchronize() { happen("cuStreamSynchronize", 0, 0, 0, 0); }
