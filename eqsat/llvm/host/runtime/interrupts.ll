; Whether a long kernel should stop.

@eqsat_main_thread = global i64 0                   ; the only one that runs signal handlers
@last_look = internal global i64 0                  ; in eighths of a second, roughly

declare i32 @$timespec_get(ptr, i32)
declare i64 @PyThread_get_thread_ident()
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()

; True if a signal handler raised, or if this thread works on a parallel loop that failed earlier.
define i1 @eqsat_is_interrupted() {
entry:
  %chunk = call ptr @PyThread_tss_get(ptr @eqsat_rank_key)
  %rank = ptrtoint ptr %chunk to i64
  %failure = load atomic i64, ptr @failure monotonic, align 8
  %needless = icmp ult i64 %failure, %rank
  br i1 %needless, label %stop, label %identify
identify:
  %thread = call i64 @PyThread_get_thread_ident()
  %main = load i64, ptr @eqsat_main_thread
  %difference = xor i64 %thread, %main
  %meaningful = and i64 %difference, $unsigned_long_mask
  %is_main = icmp eq i64 %meaningful, 0
  br i1 %is_main, label %time, label %go_on
time:
  %due = call i1 @is_time_to_look()
  br i1 %due, label %look, label %go_on
look:
  ; A handler may call a kernel of its own, which is no part of this loop.
  call i32 @PyThread_tss_set(ptr @eqsat_rank_key, ptr null)
  %gil = call i32 @PyGILState_Ensure()
  %outcome = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %gil)
  call i32 @PyThread_tss_set(ptr @eqsat_rank_key, ptr %chunk)
  %raised = icmp ne i32 %outcome, 0
  %in_pool = icmp ne i64 %rank, 0
  %cancels = and i1 %raised, %in_pool
  br i1 %cancels, label %cancel, label %answer
answer:
  ret i1 %raised
cancel:
  store atomic i64 0, ptr @failure monotonic, align 8
  br label %stop
stop:
  ret i1 true
go_on:
  ret i1 false
}

; Taking the GIL from a busy thread costs 5 ms, so it is done only a few times a second.
define internal i1 @is_time_to_look() {
  %time = alloca [2 x i64]
  call i32 @$timespec_get(ptr %time, i32 1)
  %seconds = load i64, ptr %time
  %nanoseconds_at = getelementptr i64, ptr %time, i64 1
  %nanoseconds = load i32, ptr %nanoseconds_at
  %eighths = lshr i32 %nanoseconds, 27
  %fraction = zext i32 %eighths to i64
  %whole = shl i64 %seconds, 3
  %now = or i64 %whole, %fraction
  %last = load i64, ptr @last_look
  store i64 %now, ptr @last_look
  %due = icmp ne i64 %now, %last
  ret i1 %due
}
