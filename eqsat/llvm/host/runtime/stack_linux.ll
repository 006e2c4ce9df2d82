declare ptr @pthread_self()
declare i32 @pthread_getattr_np(ptr, ptr)
declare i32 @pthread_attr_getstack(ptr, ptr, ptr)
declare i32 @pthread_attr_destroy(ptr)

; The lowest address of this thread's stack, and its size.
define internal [2 x i64] @stack_extent(i64 %here) {
entry:
  %attributes = alloca [16 x i64]
  %bottom_at = alloca i64
  %size_at = alloca i64
  %thread = call ptr @pthread_self()
  %error = call i32 @pthread_getattr_np(ptr %thread, ptr %attributes)
  %known = icmp eq i32 %error, 0
  br i1 %known, label %read, label %guess
read:
  call i32 @pthread_attr_getstack(ptr %attributes, ptr %bottom_at, ptr %size_at)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %bottom = load i64, ptr %bottom_at
  %size = load i64, ptr %size_at
  %extent = call [2 x i64] @extent(i64 %bottom, i64 %size)
  ret [2 x i64] %extent
guess:
  ; The main thread's stack is read from /proc, which may not be mounted.
  %likely_bottom = sub i64 %here, 1048576
  %likely = call [2 x i64] @extent(i64 %likely_bottom, i64 1048576)
  ret [2 x i64] %likely
}
