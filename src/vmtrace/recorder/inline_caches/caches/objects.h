/* Fields of classes and instances. Reading them runs no code of the program's, and creates no __dict__. */
#include "internal/pycore_dict.h"

#define AS_TYPE(o) ((PyTypeObject *)(o))
#define address_of(o) ((size_t)(o))
#define object_at(address) Py_NewRef((address) ? (PyObject *)(address) : Py_None)
#define version_tag(cls) (AS_TYPE(cls)->tp_version_tag)
#define base_of(cls) object_at(AS_TYPE(cls)->tp_base)
#define mro_of(cls) object_at(AS_TYPE(cls)->tp_mro)
#define name_of(cls) PyType_GetName(AS_TYPE(cls))
#define full_name_of(cls) PyUnicode_DecodeUTF8(AS_TYPE(cls)->tp_name, strlen(AS_TYPE(cls)->tp_name), "replace")
#define is_mutable(cls) (!(AS_TYPE(cls)->tp_flags & Py_TPFLAGS_IMMUTABLETYPE))
#define has_managed_dict(cls) ((AS_TYPE(cls)->tp_flags & Py_TPFLAGS_MANAGED_DICT) != 0)
#define slot_count(cls) (AS_TYPE(cls)->tp_flags & Py_TPFLAGS_HEAPTYPE ? Py_SIZE(cls) : 0)
#define shared_keys(cls) (has_managed_dict(cls) ? ((PyHeapTypeObject *)(cls))->ht_cached_keys : NULL)
#define shared_key_count(cls) (shared_keys(cls) ? shared_keys(cls)->dk_nentries : 0)
#define is_descriptor(o) (Py_TYPE(o)->tp_descr_get != NULL)
#define is_function_at(address) PyFunction_Check((PyObject *)(address))
#define function_code(f) Py_NewRef(PyFunction_GET_CODE(f))
#define shares_keys(d) (PyDict_Check(d) && ((PyDictObject *)(d))->ma_values != NULL)
/* Adding a key or deleting one changes this; giving one a new value does not. */
#define keys_stamp(d) (((size_t)((PyDictObject *)(d))->ma_keys->dk_nentries << 32) ^ (size_t)PyDict_GET_SIZE(d))

/* Assigning to a class calls its metaclass's slot, or the copy of it in a slot wrapper. */
#define setter_of(cls) ((size_t)AS_TYPE(cls)->tp_setattro)
#define replace_setter(cls, setter) (AS_TYPE(cls)->tp_setattro = (setattrofunc)(setter))
#define wrapped_by(o) (Py_IS_TYPE(o, &PyWrapperDescr_Type) ? (size_t)((PyWrapperDescrObject *)(o))->d_wrapped : 0)
#define replace_wrapped(o, setter) (((PyWrapperDescrObject *)(o))->d_wrapped = (void *)(setter))
#define call_setter(setter, cls, name, value) (((setattrofunc)(setter))(cls, name, (PyObject *)(value)))

#if PY_VERSION_HEX >= 0x030D0000
#define is_out_of_versions(cls) (AS_TYPE(cls)->tp_versions_used >= 1000 && !version_tag(cls))
#define starts_inline(cls) ((AS_TYPE(cls)->tp_flags & Py_TPFLAGS_INLINE_VALUES) != 0)
#else
#define is_out_of_versions(cls) 0
#define starts_inline(cls) \
    (has_managed_dict(cls) && !AS_TYPE(cls)->tp_itemsize && \
     AS_TYPE(cls)->tp_basicsize <= (Py_ssize_t)(sizeof(PyObject) + sizeof(void *) * (PY_VERSION_HEX < 0x030C0000)))
#endif

#if PY_VERSION_HEX >= 0x030C0000
#define namespace_of(cls) PyType_GetDict(AS_TYPE(cls))
#else
#define namespace_of(cls) Py_NewRef(AS_TYPE(cls)->tp_dict)
#endif

/* The address of an instance's __dict__, or 0. On 3.12 an odd word points to inline values instead. */
static inline size_t instance_dict(PyObject *o) {
    Py_ssize_t offset = Py_TYPE(o)->tp_dictoffset;
    size_t word = has_managed_dict(Py_TYPE(o)) ? ((size_t *)o)[-3] : offset > 0 ? *(size_t *)((char *)o + offset) : 0;
    return word & 1 ? 0 : word;
}
