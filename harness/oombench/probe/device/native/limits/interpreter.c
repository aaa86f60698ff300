/* The two inner loops of watching a Python program. measuring/interpreter.py and steps/fingerprint.py call them.
 * No Python header is included: one build serves every release, and processes that are no Python at all. */
#include "limits.h"
#include <sys/types.h>

typedef struct { uint32_t references; } PyObject;
#define PYTHONS __attribute__((weak))
PYTHONS PyObject *PyEval_GetGlobals(void), *PyLong_FromVoidPtr(void *), *PyObject_Type(PyObject *), *PyList_GetItem(PyObject *, ssize_t),
    *PyObject_GetItem(PyObject *, PyObject *), *PyDict_GetItem(PyObject *, PyObject *), *PyObject_CallFunction(PyObject *, const char *, ...);
PYTHONS int PyDict_Contains(PyObject *, PyObject *), PyDict_SetItem(PyObject *, PyObject *, PyObject *), PyList_Append(PyObject *, PyObject *);
PYTHONS ssize_t PyList_Size(PyObject *), PyObject_Hash(PyObject *), PyLong_AsSsize_t(PyObject *);
PYTHONS void Py_DecRef(PyObject *);
PYTHONS int Py_IsInitialized(void);

static int has_address(PyObject *dict, PyObject *object, int add) {
  PyObject *address = PyLong_FromVoidPtr(object);
  int found = PyDict_Contains(dict, address);
  if (add && !found) PyDict_SetItem(dict, address, object);
  return Py_DecRef(address), found;
}

static PyObject *listener, *muted, *last_muted;

void oombench_listen(PyObject *new_listener, PyObject *muted_globals) { listener = new_listener, muted = muted_globals, last_muted = NULL; }

/* A trace function in Python would be slow, and before Python 3.11 would copy each frame's locals and keep its tensors. */
int oombench_trace(PyObject *unused, PyObject *frame, int event, PyObject *argument) {
  enum { EXCEPTION = 1 };
  if (!Py_IsInitialized()) return 0; /* an ending Python frees `listener` and `muted`, and still runs finalisers */
  PyObject *globals = PyEval_GetGlobals();
  if (event != EXCEPTION && (globals == last_muted || has_address(muted, globals, 0))) return last_muted = globals, 0;
  PyObject *result = PyObject_CallFunction(listener, event == EXCEPTION ? "OiO" : "Oi", frame, event, argument);
  return result ? (Py_DecRef(result), 0) : -1;
}

/* Folds a list into `digest`. `kinds` says for each type whether an object counts by its address, by its value, or by
 * what it holds. The last kinds are sorted into `containers` and `described`, each object once. */
int oombench_fold(PyObject *objects, PyObject *kinds, PyObject *seen, PyObject *containers, PyObject *described, uint64_t *digest) {
  enum { ADDRESS, VALUE, CONTAINER, DESCRIBED, ITS_OWNER_AND_THE_LIST = 2 };
  for (ssize_t index = 0, count = PyList_Size(objects); index < count; index++) {
    PyObject *object = PyList_GetItem(objects, index), *type = PyObject_Type(object), *known = PyDict_GetItem(kinds, type);
    if (!known) Py_DecRef(known = PyObject_GetItem(kinds, type));
    Py_DecRef(type);
    if (!known) return -1;
    ssize_t kind = PyLong_AsSsize_t(known);
    uint64_t word = kind == ADDRESS ? (uintptr_t)object : (uintptr_t)type + (kind == VALUE ? PyObject_Hash(object) : 0);
    *digest = (*digest ^ *digest >> 29 ^ word) * 0x9E3779B97F4A7C15;
    if (kind >= CONTAINER && (object->references == ITS_OWNER_AND_THE_LIST || !has_address(seen, object, 1)))
      PyList_Append(kind == CONTAINER ? containers : described, object);
  }
  return 0;
}
