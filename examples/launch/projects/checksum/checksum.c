#define PY_SSIZE_T_CLEAN
#include <Python.h>

static PyObject *total(PyObject *self, PyObject *args) {
    const unsigned char *data;
    Py_ssize_t size;
    long sum = 0;
    if (!PyArg_ParseTuple(args, "y#", &data, &size)) return NULL;
    while (size--) sum += data[size];
    return PyLong_FromLong(sum % 256);
}

static PyMethodDef methods[] = {{"total", total, METH_VARARGS, NULL}, {NULL}};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "checksum", NULL, -1, methods};

PyMODINIT_FUNC PyInit_checksum(void) { return PyModule_Create(&module); }
