// Reads Java objects from outside the JVM: an object's class, its fields by name, statics, arrays and Strings.
//
// The JVM keeps running meanwhile, and a GC moves objects. So reads are made in a transaction, like the reader of a
// seqlock:
//
//     java_heap__begin(heap);
//     uint64_t thread = java_heap__handle(heap, address);
//     java_heap__string(heap, java_heap__reference(heap, thread, "name"), name, sizeof(name));
//     if (java_heap__end(heap))
//         use(name);
//
// An object is its plain address, which means nothing after the transaction. 0 is Java's null, and every read of a null
// object gives 0, so a chain of reads needs no checks between its steps. A read that finds anything amiss also gives 0,
// and makes java_heap__end fail. The caller then tries again later, or counts a LOSS_JAVA_OBJECT.
#pragma once

#include "hotspot/java_classes.h"

struct java_heap;

// Borrows `memory` and `remote`, and copies `layout`. Many heaps can share one `remote`, which nothing else may use.
struct java_heap *java_heap__new(const struct heap_layout *layout, const struct memory *memory,
                                 struct remote_mem *remote);
void java_heap__free(struct java_heap *heap);

// Starts a transaction. Transactions do not nest, but one may follow another on any heap.
void java_heap__begin(struct java_heap *heap);
// Whether everything that was read since java_heap__begin can be trusted.
bool java_heap__end(struct java_heap *heap);
// For callers' own checks: makes java_heap__end fail, and returns 0.
uint64_t java_heap__doubt(struct java_heap *heap);
// Whether there has been a doubt so far.
bool java_heap__has_doubt(const struct java_heap *heap);
// Makes later reads of this transaction fetch memory again. Reading twice shows whether an object is changing.
void java_heap__refresh(struct java_heap *heap);
// The transaction's page cache, for reading HotSpot's C++ structures along with the objects.
struct remote_mem *java_heap__remote(struct java_heap *heap);

// The object in a root outside the heap: `address` is that of an OopHandle or a WeakHandle, or of a plain oop.
uint64_t java_heap__handle(struct java_heap *heap, uint64_t address);
uint64_t java_heap__root(struct java_heap *heap, uint64_t address);
// Whether a root that belongs to a thread, such as an entry of its lock stack, may refer to `object`. It is true of
// every root that does. Under generational ZGC it can be true of another, so the caller must see that only one root
// fits.
bool java_heap__thread_root_may_be(struct java_heap *heap, uint64_t address, uint64_t object);
// Whether a word that may hold anything refers to `object`, as a root if `is_root`, or else as a slot of a stack chunk,
// which is a plain address until a GC encodes it like a field. A word that is no reference causes no doubt.
bool java_heap__slot_may_be(struct java_heap *heap, uint64_t address, bool is_root, uint64_t object);

// NULL for a null object, and after any doubt. A class of the boot loader is valid as long as the heap, any other until
// the next transaction.
const struct java_class *java_heap__class_of(struct java_heap *heap, uint64_t object);
// The class with this Klass*, as from load_klass in BPF.
const struct java_class *java_heap__class_at(struct java_heap *heap, uint64_t klass);
// A class of the boot loader, such as "java/lang/Thread". NULL, and no doubt, if it is not loaded yet.
const struct java_class *java_heap__boot_class(struct java_heap *heap, const char *name);
// Whether the object's class, or one of its superclasses, has this name.
bool java_heap__is_instance(struct java_heap *heap, uint64_t object, const char *class_name);
// A field of the class or a superclass, or NULL. Where names clash, the outermost superclass wins, so that a subclass
// of Thread cannot hide Thread.name. Fields that HotSpot injects are not found.
const struct java_field *java_heap__field(struct java_heap *heap, const struct java_class *class, const char *name);
// A field that this very class declares, or NULL.
const struct java_field *java_heap__own_field(struct java_heap *heap, const struct java_class *class, const char *name);

// An instance field. It is a doubt if the object has no such field, or has one of the other kind.
uint64_t java_heap__reference(struct java_heap *heap, uint64_t object, const char *field);
int64_t java_heap__number(struct java_heap *heap, uint64_t object, const char *field);
// The same for a field that was looked up before.
uint64_t java_heap__reference_at(struct java_heap *heap, uint64_t object, const struct java_field *field);
uint64_t java_heap__static_reference(struct java_heap *heap, const struct java_class *class, const char *field);
int64_t java_heap__static_number(struct java_heap *heap, const struct java_class *class, const char *field);

uint32_t java_heap__length(struct java_heap *heap, uint64_t array);
// An element of an array of references.
uint64_t java_heap__element(struct java_heap *heap, uint64_t array, uint32_t index);
// Appends the indexes of the elements that are not null, among `count` from `first` on.
typedef ARRAY(uint32_t) element_indexes;
void java_heap__find_elements(struct java_heap *heap, uint64_t array, uint32_t first, uint32_t count,
                              element_indexes *indexes);
// Copies bytes from inside an object, which the caller knows to be that large.
bool java_heap__bytes(struct java_heap *heap, uint64_t object, uint64_t offset, void *into, size_t size);
// Copies a String as valid UTF-8, truncated to fit, and returns `into`. Null gives "".
char *java_heap__string(struct java_heap *heap, uint64_t string, char *into, size_t capacity);

// Converts the contents of a String, which are Latin-1 or UTF-16, as java_heap__string does.
char *java_string_to_utf8(const uint8_t *bytes, size_t size, bool is_utf16, char *into, size_t capacity);

struct java_classes *java_heap__classes(struct java_heap *heap);
const struct heap_layout *java_heap__layout(const struct java_heap *heap);
// What BPF needs to read objects at the moment of a sample: see bpf/oops.h.
const struct oop_format *java_heap__format(const struct java_heap *heap);
