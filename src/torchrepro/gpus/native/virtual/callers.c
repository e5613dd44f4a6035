/* Who is calling: the native functions on this thread's stack, and the Python module above them. */
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <stdio.h>

#include "../shared/elf_symbols.h"
#include "virtual.h"

enum { MAX_FRAMES = 96, BUCKETS = 1024 };

struct site {
    uintptr_t address;
    labeller *label_of;
    const char *label;
    struct site *next;
};

struct search {
    uintptr_t offset;
    labeller *label_of;
    const char *label;
};

static void label_if_inside(const char *name, uint64_t offset, uint64_t size, void *context) {
    struct search *search = context;
    if (!search->label && search->offset - offset < size) search->label = search->label_of(name);
}

/* From the file, since the loader knows only the exported names. */
static const char *look_up(uintptr_t address, labeller *label_of) {
    Dl_info info;
    struct link_map *object;
    if (!dladdr1((void *)address, &info, (void **)&object, RTLD_DL_LINKMAP)) return NULL;
    struct search search = {address - object->l_addr, label_of, NULL};
    visit_functions_of_file(object->l_name, label_if_inside, &search);
    return search.label;
}

/* A loop reads back from the same places, so each is looked up once. */
static const char *label_at(uintptr_t address, labeller *label_of) {
    static struct site *_Atomic sites[BUCKETS];
    struct site *_Atomic *bucket = &sites[address % BUCKETS];
    for (const struct site *site = *bucket; site; site = site->next) {
        if (site->address == address && site->label_of == label_of) return site->label;
    }
    struct site *site = allocate(sizeof *site);
    *site = (struct site){address, label_of, look_up(address, label_of), *bucket};
    *bucket = site; /* a race loses an entry, which is then looked up again */
    return site->label;
}

const char *outermost_caller(labeller *label_of) {
    void *frames[MAX_FRAMES];
    for (int depth = backtrace(frames, MAX_FRAMES); depth--;) {
        /* A return address can lie just past its function's end. */
        const char *label = label_at((uintptr_t)frames[depth] - 1, label_of);
        if (label) return label;
    }
    return NULL;
}

/* Python's stable interface. Weak, since the layer is loaded into other programs too. */
#define PYTHON __attribute__((weak, visibility("default")))
PYTHON void *PyGILState_GetThisThreadState(void);
PYTHON int PyGILState_Ensure(void);
PYTHON void PyGILState_Release(int state);
PYTHON void *PyEval_GetGlobals(void);
PYTHON void *PyDict_GetItemString(void *dictionary, const char *key);
PYTHON int PyUnicode_CompareWithASCIIString(void *text, const char *other);
PYTHON int PyObject_IsInstance(void *object, void *type);
PYTHON void *PyEval_GetFrame(void);
PYTHON void *PyObject_GetAttrString(void *object, const char *name);
PYTHON void Py_IncRef(void *object);
PYTHON void Py_DecRef(void *object);
PYTHON void *PyImport_ImportModule(const char *name);
PYTHON void *PyObject_CallMethod(void *object, const char *name, const char *format, ...);
PYTHON char *PyBytes_AsString(void *bytes);
PYTHON void PyErr_Clear(void);
PYTHON extern char _Py_NoneStruct;
PYTHON extern char PyUnicode_Type;

static bool has_python(void) {
    return PyGILState_GetThisThreadState && PyGILState_GetThisThreadState();
}

static bool are_globals_of(void *globals, const char *module) {
    void *name = globals ? PyDict_GetItemString(globals, "__name__") : NULL;
    return name && PyObject_IsInstance(name, &PyUnicode_Type) == 1 &&
           PyUnicode_CompareWithASCIIString(name, module) == 0;
}

bool called_from_module(const char *module) {
    if (!has_python()) return false;
    int state = PyGILState_Ensure();
    bool same = are_globals_of(PyEval_GetGlobals(), module);
    PyGILState_Release(state);
    return same;
}

bool called_through_module(const char *module) {
    if (!has_python()) return false;
    int state = PyGILState_Ensure();
    bool found = false;
    void *frame = PyEval_GetFrame();
    Py_IncRef(frame);
    while (!found && frame && frame != &_Py_NoneStruct) {
        void *globals = PyObject_GetAttrString(frame, "f_globals");
        void *outer = PyObject_GetAttrString(frame, "f_back");
        found = are_globals_of(globals, module);
        Py_DecRef(globals);
        Py_DecRef(frame);
        frame = outer;
    }
    Py_DecRef(frame);
    PyGILState_Release(state);
    return found;
}

void scripts_place(char *place, size_t size) {
    place[0] = 0;
    if (!has_python()) return;
    int state = PyGILState_Ensure();
    void *notes = PyImport_ImportModule("torchrepro_notes");
    void *found = notes ? PyObject_CallMethod(notes, "place_for_the_layer", NULL) : NULL;
    if (found) snprintf(place, size, "%s", PyBytes_AsString(found));
    else PyErr_Clear();
    Py_DecRef(found);
    Py_DecRef(notes);
    PyGILState_Release(state);
}
