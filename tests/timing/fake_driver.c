/* A driver and a CUPTI that run nothing, and tell of each call in the structs of NVIDIA's headers.
   Each piece of work takes 1 µs more than the one before. */
#include <stdlib.h>

#include <cupti.h>

#define ID(api) CUPTI_DRIVER_TRACE_CBID_##api
/* Makes the structure of the call's parameters, and shows it before and after the call. */
#define CALL(api, symbol, ...) \
    api##_params given = {__VA_ARGS__}; \
    show(CUPTI_API_ENTER, ID(api), #api, symbol, &given), \
    show(CUPTI_API_EXIT, ID(api), #api, symbol, &given)

struct CUfunc_st {
    const char *name;
    CUmodule module;
    const size_t *sizes; /* of the parameters, and then 0 */
    CUfunction real;     /* set in a CUkernel, which most calls refuse */
};
typedef union {
    CUpti_ActivityKernel9 kernel;
    CUpti_ActivityMemcpy6 copy;
    CUpti_ActivityMemset4 fill;
} Record;

static CUpti_CallbackFunc subscriber;
static CUpti_BuffersCallbackRequestFunc lend;
static CUpti_BuffersCallbackCompleteFunc give_back;
static char is_heard[ID(SIZE)], is_recorded[CUPTI_ACTIVITY_KIND_COUNT], hears_modules;
static Record records[64];
static uint32_t count, correlation;
static uint64_t now = 1000000;

static void show(CUpti_ApiCallbackSite site, int id, const char *api, const char *symbol, void *given) {
    CUresult status = CUDA_SUCCESS;
    correlation += site == CUPTI_API_ENTER;
    uint32_t own = correlation;
    CUpti_CallbackData call = {.callbackSite = site, .functionName = api, .functionParams = given,
        .functionReturnValue = &status, .symbolName = symbol, .correlationId = own};
    if (subscriber && is_heard[id]) subscriber(0, CUPTI_CB_DOMAIN_DRIVER_API, id, &call);
    correlation = own; /* the subscriber may have made calls */
}

#define WORK(member, which, ...) if (is_recorded[CUPTI_ACTIVITY_KIND_##which]) { \
    records[count] = (Record){.member = {.kind = CUPTI_ACTIVITY_KIND_##which, .start = now, \
        .end = now + 1000 * (count + 1), .deviceId = 1, .contextId = 2, .streamId = 7, \
        .correlationId = correlation, __VA_ARGS__}}; \
    now += 1000 * ++count + 500; }

/* CUPTI */

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *data) {
    if (subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    subscriber = callback;
    return 0;
}
CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) { subscriber = 0; return 0; }
CUptiResult cuptiGetResultString(CUptiResult result, const char **text) { *text = "taken"; return 0; }

CUptiResult cuptiEnableDomain(uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain) {
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API) memset(is_heard, on, sizeof is_heard);
    return 0;
}

CUptiResult cuptiEnableCallback(
        uint32_t on, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API) is_heard[id] = on;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_MODULE_LOADED) hears_modules = on;
    return 0;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
    *name = id == ID(cuEventCreate) ? "cuEventCreate"
        : id == ID(cuEventElapsedTime_v2) ? "cuEventElapsedTime_v2" : "cuOther";
    return id < ID(SIZE) ? 0 : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) { is_recorded[kind] = 1; return 0; }
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { is_recorded[kind] = 0; return 0; }

CUptiResult cuptiActivityRegisterCallbacks(
        CUpti_BuffersCallbackRequestFunc request, CUpti_BuffersCallbackCompleteFunc complete) {
    lend = request, give_back = complete;
    return 0;
}

/* Last first, since CUPTI promises no order. */
CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    uint8_t *buffer;
    size_t size, most, filled = count * sizeof(Record);
    lend(&buffer, &size, &most);
    for (Record *place = (Record *)buffer; count;) *place++ = records[--count];
    give_back(0, 0, buffer, size, filled);
    return 0;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t filled, CUpti_Activity **record) {
    *record = (CUpti_Activity *)(*record ? (uint8_t *)*record + sizeof(Record) : buffer);
    return (uint8_t *)*record < buffer + filled ? 0 : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

/* The driver's answers */

CUresult cuCtxGetCurrent(CUcontext *context) { return 0; }
CUresult cuCtxGetDevice(CUdevice *device) { return 0; }
CUresult cuFuncGetModule(CUmodule *module, CUfunction f) { *module = f->module; return 0; }
CUresult cuKernelGetFunction(CUfunction *f, CUkernel kernel) { *f = ((CUfunction)kernel)->real; return 0; }

CUresult cuMemGetAddressRange(CUdeviceptr *start, size_t *size, CUdeviceptr address) {
    return address >> 40 == 0x70 ? 0 : CUDA_ERROR_NOT_FOUND;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice device) {
    *value = which == CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR ? 2048 : 1;
    return 0;
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction f, int threads, size_t shared) {
    *blocks = shared > 1000 ? 2 : 8;
    return 0;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute which, CUfunction f) {
    if (f->real) return CUDA_ERROR_INVALID_HANDLE;
    CALL(cuFuncGetAttribute, 0, value, which, f);
    *value = which == CU_FUNC_ATTRIBUTE_NUM_REGS ? 40
        : which == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? 256
        : which == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES ? 16 : -1;
    return 0;
}

CUresult cuFuncGetParamInfo(CUfunction f, size_t index, size_t *offset, size_t *size) {
    if (f->real) return CUDA_ERROR_INVALID_HANDLE;
    return (*size = f->sizes[index]) ? 0 : CUDA_ERROR_INVALID_VALUE;
}

/* What a library does. Where `is_lazy`, CUPTI is not told of the module's code. */

CUmodule load(const char *image, size_t size, int is_lazy) {
    CUmodule module = 0;
    cuModuleLoadData_params given = {&module, image};
    CUpti_ModuleResourceData code = {.cubinSize = size, .pCubin = image};
    CUpti_ResourceData resource = {.resourceDescriptor = &code};
    show(CUPTI_API_ENTER, ID(cuModuleLoadData), "cuModuleLoadData", 0, &given);
    if (hears_modules && !is_lazy)
        subscriber(0, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED, &resource);
    module = malloc(1);
    show(CUPTI_API_EXIT, ID(cuModuleLoadData), "cuModuleLoadData", 0, &given);
    return module;
}

static void run(const char *name, const unsigned *shape) {
    WORK(kernel, CONCURRENT_KERNEL, .name = name, .registersPerThread = 40, .gridX = shape[0],
        .gridY = shape[1], .gridZ = shape[2], .blockX = shape[3], .blockY = shape[4],
        .blockZ = shape[5], .staticSharedMemory = 256, .dynamicSharedMemory = shape[6],
        .localMemoryPerThread = 16)
}

/* A shape is the grid, the block and the bytes of shared memory. */
#define SHAPE shape[0], shape[1], shape[2], shape[3], shape[4], shape[5], shape[6]

void launch(CUfunction f, const unsigned *shape, CUstream stream, void **arguments) {
    CALL(cuLaunchKernel, f->name, f, SHAPE, stream, arguments, 0);
    run(f->name, shape);
}

void launch_per_thread(CUfunction f, const unsigned *shape) {
    CALL(cuLaunchKernel_ptsz, f->name, f, SHAPE);
}

void launch_packed(CUfunction f, const unsigned *shape, void *packed, size_t size) {
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
        CU_LAUNCH_PARAM_END};
    CALL(cuLaunchKernel, f->name, f, SHAPE, 0, 0, extra);
    run(f->name, shape);
}

/* A cluster of 0 gives a window of persisting memory in its place. */
void launch_ex(CUfunction f, const unsigned *shape, CUstream stream, void **arguments, int cluster, int garbage) {
    CUlaunchAttribute attributes[2];
    memset(attributes, garbage, sizeof attributes);
    attributes[0].id = CU_LAUNCH_ATTRIBUTE_PRIORITY, attributes[0].value.priority = 1;
    attributes[1].id = cluster ? CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION : CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW;
    attributes[1].value.clusterDim.x = attributes[1].value.clusterDim.y = 1;
    attributes[1].value.clusterDim.z = cluster;
    CUlaunchConfig config = {SHAPE, stream, attributes, 2};
    CALL(cuLaunchKernelEx, f->name, &config, f, arguments, 0);
    run(f->name, shape);
}

/* The graph holds a memset and two kernels. */
void replay(CUfunction first, CUfunction second, const unsigned *shape, CUstream stream) {
    CALL(cuGraphLaunch, 0, (CUgraphExec)1, stream);
    WORK(fill, MEMSET, .bytes = 64, .graphId = 1)
    run(first->name, shape), run(second->name, shape);
}

void copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    CALL(cuMemcpyAsync, 0, to, from, bytes, stream);
    WORK(copy, MEMCPY, .bytes = bytes)
}

void read_back(void *to, CUdeviceptr from, size_t bytes) {
    CALL(cuMemcpyDtoH_v2, 0, to, from, bytes);
    WORK(copy, MEMCPY, .bytes = bytes)
}

void fill(CUdeviceptr to, size_t words, CUstream stream) {
    CALL(cuMemsetD32Async, 0, to, 9, words, stream);
    WORK(fill, MEMSET, .bytes = 4 * words)
}

void create_event(int can_time) { CALL(cuEventCreate, 0, 0, can_time ? 0 : CU_EVENT_DISABLE_TIMING); }
void read_events(void) { CALL(cuEventElapsedTime_v2, 0, 0); }
void record_event(CUevent event, CUstream stream) { CALL(cuEventRecord, 0, event, stream); }
void wait_for_event(CUevent event, CUstream stream) { CALL(cuStreamWaitEvent, 0, stream, event, 0); }
void synchronize(CUstream stream) { CALL(cuStreamSynchronize, 0, stream); }
void allocate(void) { CALL(cuMemAlloc_v2, 0, 0, 512); }
void prefetch(void) { CALL(cuMemPrefetchAsync, 0, 0); }
