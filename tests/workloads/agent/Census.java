/** Needs census.c as an agent. */
class Census {
    static native int localReferences();
}
