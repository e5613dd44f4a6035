/* A trace function for Pythons before 3.12, which passes on only the news of the script's own code.
 *
 * One written in Python would be called for every function of torch's. It would also copy each
 * frame's variables out and back, which keeps tensors alive and can undo another thread's write.
 */
#include <stdbool.h>
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))

/* These have not changed from Python 3.6 to 3.11, so one build needs no Python's headers. */
typedef struct PyObject PyObject;
typedef int TraceFunction(PyObject *, PyObject *, int, PyObject *);
enum { CALL = 0, EXCEPTION = 1, LINE = 2, RETURN = 3 };
extern PyObject _Py_NoneStruct, *PyExc_RecursionError;
void PyEval_SetTrace(TraceFunction *, PyObject *);
int PyFrame_GetLineNumber(PyObject *);
PyObject *PyObject_GetAttr(PyObject *, PyObject *);
PyObject *PyObject_GetItem(PyObject *, PyObject *);
PyObject *PyObject_CallFunction(PyObject *, const char *, ...);
PyObject *PyUnicode_InternFromString(const char *);
PyObject *PyLong_FromLong(long);
int PySet_Contains(PyObject *, PyObject *);
int PyErr_ExceptionMatches(PyObject *);
PyObject *PyErr_Occurred(void);
void PyErr_Clear(void);
void Py_IncRef(PyObject *);
void Py_DecRef(PyObject *);

#define NONE (&_Py_NoneStruct)

static PyObject *settled_by_file, *listener, *f_code, *co_filename;
/* The GIL guards these. Every frame begins with a call, so a reused address is never mistaken. */
static PyObject *last_frame, *last_settled;

/* The lines of the frame's file that have nothing more to tell; None for a library's file. */
static PyObject *settled_lines(PyObject *frame) {
    if (frame == last_frame) return last_settled;
    PyObject *code = PyObject_GetAttr(frame, f_code);
    PyObject *file = code ? PyObject_GetAttr(code, co_filename) : NULL;
    PyObject *settled = file ? PyObject_GetItem(settled_by_file, file) : NULL;
    Py_DecRef(code);
    Py_DecRef(file);
    Py_DecRef(settled); /* the mapping keeps it */
    last_frame = settled ? frame : NULL;
    return last_settled = settled;
}

static bool is_settled(PyObject *settled, PyObject *frame) {
    PyObject *line = PyLong_FromLong(PyFrame_GetLineNumber(frame));
    bool found = line && PySet_Contains(settled, line) == 1;
    Py_DecRef(line);
    return found;
}

/* A signal's handler may raise within ours, and that is the script's error. Our own depth is not. */
static int outcome(void) {
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_RecursionError)) PyErr_Clear();
    return PyErr_Occurred() ? -1 : 0;
}

static int on_event(PyObject *resume, PyObject *frame, int event, PyObject *argument) {
    (void)resume;
    if (event == CALL || event == RETURN) {
        last_frame = NULL;
        return 0;
    }
    PyObject *settled = settled_lines(frame);
    if (settled == NONE || (settled && event == LINE && is_settled(settled, frame))) return 0;
    if (settled) {
        PyObject *raised = event == EXCEPTION ? argument : NONE;
        Py_DecRef(PyObject_CallFunction(listener, "OiO", frame, event, raised));
    }
    return outcome();
}

EXPORTED void torchrepro_listen(PyObject *settled, PyObject *callback) {
    Py_IncRef(settled_by_file = settled);
    Py_IncRef(listener = callback);
    f_code = PyUnicode_InternFromString("f_code");
    co_filename = PyUnicode_InternFromString("co_filename");
}

/* sys.gettrace() then gives `resume`, so that code which saves and restores a tracer keeps ours. */
EXPORTED void torchrepro_trace_this_thread(PyObject *resume) {
    last_frame = NULL;
    PyEval_SetTrace(on_event, resume);
}
