/* A stand-in for libcuda.so.1. It shows that calls are well formed, and nothing about a GPU.
 *
 * It is stricter than the driver: each thread needs its context, a copy happens only when its
 * stream is synchronized, device addresses cannot be read from the host, and freed memory is gone.
 * Every misuse is counted. One thread calls at a time.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, NOT_INITIALIZED = 3, INVALID_CONTEXT = 201, NOT_FOUND = 500,
       ILLEGAL_ADDRESS = 700, CAPTURE_INVALIDATED = 901 };
enum { MAJOR = 75, MINOR = 76, NON_BLOCKING = 1, CAPTURE_THREAD_LOCAL = 1 };
enum { MOST_OBJECTS = 4096, MOST_STEPS = 64, UNWRITTEN = 0xFF };
typedef enum { FREED, HOST, DEVICE, STREAM, GRAPH, EXECUTABLE } Kind;
typedef struct { uintptr_t host, device; size_t size; int uploads; void (*kernel)(void); } Step;
typedef struct { Step steps[MOST_STEPS]; int count; } Work;
typedef struct { Kind kind; uintptr_t handle; char *bytes; size_t size; Work *work; } Object;

/* The tests set and read these. */
int capability = 87, version = 12060, misuses, graph_launches, is_lost;
int failing_call = -1; /* Counts down; the call that finds it at 0 fails. */

static const uintptr_t UNMAPPABLE = (uintptr_t)1 << 60;
static Object objects[MOST_OBJECTS];
static int made, is_initialized, primary_context, is_invalidated;
static __thread void *current_context;
static Object *capturing;
static Work captured;

static int misuse(const char *where, const char *what, int status) {
    fprintf(stderr, "stand-in driver: %s: %s\n", where, what);
    misuses++;
    return status;
}

#define DEMAND(condition, status) if (!(condition)) return misuse(__func__, #condition, status)
#define IN_CONTEXT() DEMAND(current_context, INVALID_CONTEXT); if (is_lost) return ILLEGAL_ADDRESS
#define MAY_FAIL() IN_CONTEXT(); if (failing_call >= 0 && !failing_call--) return INVALID_VALUE
#define NOT_CAPTURING() DEMAND(!capturing, CAPTURE_INVALIDATED)

static Object *make(Kind kind, size_t size) {
    if (made == MOST_OBJECTS) abort();
    Object *object = &objects[made++];
    *object = (Object){kind, UNMAPPABLE + ((uintptr_t)made << 32), NULL, size, calloc(1, sizeof(Work))};
    object->bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(object->bytes, UNWRITTEN, size);
    if (kind == HOST) object->handle = (uintptr_t)object->bytes;
    return object;
}

static Object *find(Kind kind, uintptr_t handle, size_t size) {
    for (Object *each = objects; each < objects + made; each++)
        if (each->kind == kind && each->handle == handle && size <= each->size) return each;
    return NULL;
}

static int is_idle(void) {
    for (Object *each = objects; each < objects + made; each++)
        if (each->kind == STREAM && each->work->count) return 0;
    return 1;
}

static int destroy(Kind kind, uintptr_t handle) {
    DEMAND(current_context, INVALID_CONTEXT);
    NOT_CAPTURING();
    Object *object = find(kind, handle, 0);
    DEMAND(object, INVALID_VALUE);
    DEMAND(is_lost || is_idle(), INVALID_VALUE);
    mprotect(object->bytes, object->size, PROT_NONE);
    object->kind = FREED;
    return is_lost ? ILLEGAL_ADDRESS : SUCCESS;
}

static int is_valid(Step step) {
    return step.kernel || (find(HOST, step.host, step.size) && find(DEVICE, step.device, step.size));
}

static int enqueue(uintptr_t handle, Step step) {
    Object *stream = find(STREAM, handle, 0);
    DEMAND(stream && is_valid(step), INVALID_VALUE);
    Work *work = stream == capturing ? &captured : stream->work;
    DEMAND(work->count < MOST_STEPS, INVALID_VALUE);
    work->steps[work->count++] = step;
    return SUCCESS;
}

int cuInit(unsigned flags) {
    DEMAND(!flags, INVALID_VALUE);
    is_initialized = 1;
    return SUCCESS;
}

int cuDriverGetVersion(int *result) {
    *result = version;
    return SUCCESS;
}

int cuDeviceGet(int *device, int ordinal) {
    DEMAND(is_initialized && ordinal == 0, NOT_INITIALIZED);
    *device = 0;
    return SUCCESS;
}

int cuDeviceGetName(char *name, int length, int device) {
    DEMAND(is_initialized && device == 0, NOT_INITIALIZED);
    snprintf(name, length, "Stand-in");
    return SUCCESS;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    DEMAND(is_initialized && device == 0, NOT_INITIALIZED);
    DEMAND(attribute == MAJOR || attribute == MINOR, INVALID_VALUE);
    *value = attribute == MAJOR ? capability / 10 : capability % 10;
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    DEMAND(is_initialized && device == 0, NOT_INITIALIZED);
    *context = &primary_context;
    return SUCCESS;
}

int cuCtxSetCurrent(void *context) {
    DEMAND(context == &primary_context, INVALID_CONTEXT);
    current_context = context;
    return is_lost ? ILLEGAL_ADDRESS : SUCCESS;
}

static int create(Kind kind, size_t size, uintptr_t *handle) {
    MAY_FAIL();
    NOT_CAPTURING();
    DEMAND(size > 0, INVALID_VALUE);
    *handle = make(kind, size)->handle;
    return SUCCESS;
}

int cuMemAllocHost(uintptr_t *address, size_t size) { return create(HOST, size, address); }
int cuMemAlloc(uintptr_t *address, size_t size) { return create(DEVICE, size, address); }
int cuMemFreeHost(uintptr_t address) { return destroy(HOST, address); }
int cuMemFree(uintptr_t address) { return destroy(DEVICE, address); }
int cuStreamDestroy(uintptr_t stream) { return destroy(STREAM, stream); }
int cuGraphDestroy(uintptr_t graph) { return destroy(GRAPH, graph); }
int cuGraphExecDestroy(uintptr_t executable) { return destroy(EXECUTABLE, executable); }

int cuStreamCreate(uintptr_t *stream, unsigned flags) {
    DEMAND(flags == NON_BLOCKING, INVALID_VALUE);
    return create(STREAM, 1, stream);
}

int cuMemcpyHtoDAsync(uintptr_t device, uintptr_t host, size_t size, uintptr_t stream) {
    MAY_FAIL();
    return enqueue(stream, (Step){host, device, size, 1, NULL});
}

int cuMemcpyDtoHAsync(uintptr_t host, uintptr_t device, size_t size, uintptr_t stream) {
    MAY_FAIL();
    return enqueue(stream, (Step){host, device, size, 0, NULL});
}

int cuStreamSynchronize(uintptr_t handle) {
    IN_CONTEXT();
    NOT_CAPTURING();
    Object *stream = find(STREAM, handle, 0);
    DEMAND(stream, INVALID_VALUE);
    Work work = *stream->work;
    stream->work->count = 0;
    for (Step *step = work.steps; step < work.steps + work.count; step++) {
        DEMAND(is_valid(*step), ILLEGAL_ADDRESS);
        if (step->kernel) {
            step->kernel();
            continue;
        }
        char *host = (char *)step->host, *device = find(DEVICE, step->device, 0)->bytes;
        memcpy(step->uploads ? device : host, step->uploads ? host : device, step->size);
    }
    return SUCCESS;
}

int cuStreamBeginCapture(uintptr_t stream, int mode) {
    MAY_FAIL();
    NOT_CAPTURING();
    /* Any other mode would break what other threads do with the GPU meanwhile. */
    DEMAND(mode == CAPTURE_THREAD_LOCAL && find(STREAM, stream, 0), INVALID_VALUE);
    capturing = find(STREAM, stream, 0);
    captured.count = is_invalidated = 0;
    return SUCCESS;
}

int cuStreamEndCapture(uintptr_t stream, uintptr_t *graph) {
    DEMAND(capturing && capturing == find(STREAM, stream, 0), INVALID_VALUE);
    capturing = NULL;
    if (is_invalidated) return CAPTURE_INVALIDATED;
    int status = create(GRAPH, 1, graph);
    if (!status) *find(GRAPH, *graph, 0)->work = captured;
    return status;
}

int cuGraphInstantiateWithFlags(uintptr_t *executable, uintptr_t graph, unsigned long long flags) {
    DEMAND(find(GRAPH, graph, 0) && !flags, INVALID_VALUE);
    int status = create(EXECUTABLE, 1, executable);
    if (!status) *find(EXECUTABLE, *executable, 0)->work = *find(GRAPH, graph, 0)->work;
    return status;
}

int cuGraphLaunch(uintptr_t handle, uintptr_t stream) {
    MAY_FAIL();
    Object *executable = find(EXECUTABLE, handle, 0);
    DEMAND(executable, INVALID_VALUE);
    graph_launches++;
    int status = SUCCESS;
    for (int index = 0; !status && index < executable->work->count; index++)
        status = enqueue(stream, executable->work->steps[index]);
    return status;
}

/* For the stand-in engine and the tests. */

int demand_context(void) {
    DEMAND(current_context, INVALID_CONTEXT);
    return SUCCESS;
}

int launch(uintptr_t stream, void (*kernel)(void), int is_capturable) {
    MAY_FAIL();
    if (capturing && !is_capturable) {
        is_invalidated = 1;
        return CAPTURE_INVALIDATED;
    }
    return enqueue(stream, (Step){.kernel = kernel});
}

char *device_bytes(uintptr_t address, size_t size) {
    Object *memory = find(DEVICE, address, size);
    if (!memory) misuse(__func__, "a kernel uses memory that is not there", 0);
    return memory ? memory->bytes : NULL;
}

int live_objects(void) {
    int count = 0;
    for (Object *each = objects; each < objects + made; each++) count += each->kind != FREED;
    return count;
}

/* How cuda-bindings finds every function. */
int cuGetProcAddress_v2(const char *name, void **function, int cuda, uint64_t flags, int *status) {
    (void)cuda, (void)flags, (void)status;
    *function = NULL;
#define OFFER(each) if (!strcmp(name, #each)) *function = each
    OFFER(cuInit); OFFER(cuDriverGetVersion); OFFER(cuDeviceGet); OFFER(cuCtxSetCurrent);
    OFFER(cuDevicePrimaryCtxRetain); OFFER(cuMemAllocHost); OFFER(cuMemAlloc); OFFER(cuMemFreeHost);
    OFFER(cuMemFree); OFFER(cuMemcpyHtoDAsync); OFFER(cuMemcpyDtoHAsync); OFFER(cuStreamCreate);
    OFFER(cuStreamDestroy); OFFER(cuStreamSynchronize); OFFER(cuStreamBeginCapture);
    OFFER(cuStreamEndCapture); OFFER(cuGraphInstantiateWithFlags); OFFER(cuGraphLaunch);
    OFFER(cuGraphDestroy); OFFER(cuGraphExecDestroy);
    return *function ? SUCCESS : NOT_FOUND;
}
