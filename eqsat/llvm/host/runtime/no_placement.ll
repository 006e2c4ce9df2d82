; Where threads have no affinity to set, the system's own placement stands.

define internal void @note_owner_processor() {
  ret void
}

define internal void @avoid_owner(ptr %given_up) {
  ret void
}
