; The thread pool. Workers are plain native threads that never touch the interpreter.
;
; One loop at a time owns the pool; a loop that finds it taken (a concurrent caller, or a nested
; loop) runs on its own thread. The owner works too, and waits only for workers that have joined,
; so a worker that is slow to wake costs nothing.

%Worker = type { ptr, i64, [48 x i8] }              ; its lock, whether it sleeps on it, its placement
%Job = type { ptr, ptr, i64, i64, i64, i64 }        ; body, context, start, count, least chunk, shares

@eqsat_threads = global i64 1                       ; how many to use, the caller included
@started = internal global i64 0
@starting = internal global i64 0                   ; whether a caller is starting workers
@workers = internal global [$most_threads x %Worker] zeroinitializer, align 64
@owned = internal global i64 0, align 64
@finished = internal global ptr null                ; the lock that a waiting owner sleeps on
@job = internal global %Job zeroinitializer, align 64
@claimed = internal global i64 0, align 64          ; iterations handed out

; A chunk's rank is its number, from 1, << 32. This is rank | status of the earliest that failed,
; or 0 after Ctrl-C. Chunks of a higher rank give up.
@failure = internal global i64 -1
@eqsat_rank_key = global [2 x i64] zeroinitializer  ; a Py_tss_t, for the rank of a thread's chunk

; job number << 32 | open << 31 | owner asleep << 30 | workers inside
@state = internal global i64 0, align 64

declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock(ptr, i32)
declare i32 @PyThread_acquire_lock_timed(ptr, i64, i32)
declare void @PyThread_release_lock(ptr)
declare ptr @PyThread_tss_get(ptr)
declare i32 @PyThread_tss_set(ptr, ptr)
declare i64 @PyThread_start_new_thread(ptr, ptr)

define internal ptr @new_held_lock() {
  %lock = call ptr @PyThread_allocate_lock()
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  ret ptr %lock
}

; Starts any workers that are missing. Without a GIL several callers may come at once: one starts
; them, and the others go on with those that there are.
define void @eqsat_start_threads() {
entry:
  %started = load atomic i64, ptr @started seq_cst, align 8
  %threads = load i64, ptr @eqsat_threads
  %wanted = sub i64 %threads, 1
  %missing = icmp slt i64 %started, %wanted
  br i1 %missing, label %claim, label %done
claim:
  %busy = atomicrmw xchg ptr @starting, i64 1 seq_cst
  %ours = icmp eq i64 %busy, 0
  br i1 %ours, label %start, label %done
start:
  call void @start_workers()
  store atomic i64 0, ptr @starting seq_cst, align 8
  br label %done
done:
  ret void
}

define internal void @start_workers() {
entry:
  br label %check
check:
  %started = load i64, ptr @started
  %threads = load i64, ptr @eqsat_threads
  %more = add i64 %started, 1
  %missing = icmp slt i64 %more, %threads
  br i1 %missing, label %prepare, label %done
prepare:
  %first = icmp eq i64 %started, 0
  br i1 %first, label %prepare_owner, label %start
prepare_owner:
  %finished = call ptr @new_held_lock()
  store ptr %finished, ptr @finished
  br label %start
start:
  %worker = getelementptr %Worker, ptr @workers, i64 %started
  %lock = call ptr @new_held_lock()
  call void @llvm.memset.p0.i64(ptr %worker, i8 0, i64 64, i1 false)
  store ptr %lock, ptr %worker
  %thread = call i64 @PyThread_start_new_thread(ptr @work, ptr %worker)
  %thread.low = trunc i64 %thread to i32
  %refused = icmp eq i32 %thread.low, -1
  br i1 %refused, label %make_do, label %count
count:
  store atomic i64 %more, ptr @started seq_cst, align 8
  br label %check
make_do:
  store i64 %more, ptr @eqsat_threads
  br label %done
done:
  ret void
}

; A forked child has none of its parent's threads.
define void @eqsat_forget_threads() {
  store i64 0, ptr @started
  store i64 0, ptr @starting
  store i64 0, ptr @owned
  store i64 0, ptr @state
  %survivor = call i64 @PyThread_get_thread_ident()
  store i64 %survivor, ptr @eqsat_main_thread
  ret void
}

; Runs `i32 body(context, from, to)` over start..stop, on this thread alone if `is_long` is 0.
; Returns the earliest nonzero status.
define i32 @eqsat_parallel_for(ptr %body, ptr %context, i64 %start, i64 %stop, i64 %is_long) {
entry:
  %count = sub i64 %stop, %start
  %started = load atomic i64, ptr @started seq_cst, align 8
  %threads = load i64, ptr @eqsat_threads
  %others = sub i64 %threads, 1
  %allowed = mul i64 %others, %is_long
  %spare = sub i64 %count, 1
  %available = call i64 @llvm.smin.i64(i64 %started, i64 %allowed)
  %helpers = call i64 @llvm.smin.i64(i64 %available, i64 %spare)
  %shareable = icmp sgt i64 %helpers, 0
  br i1 %shareable, label %take_pool, label %alone
take_pool:
  %taken = atomicrmw xchg ptr @owned, i64 1 acquire
  %ours = icmp eq i64 %taken, 0
  br i1 %ours, label %share, label %alone
alone:
  %own_status = call i32 %body(ptr %context, i64 %start, i64 %stop)
  ret i32 %own_status
share:
  %shares = mul i64 %threads, 4
  %most_chunks = mul i64 %threads, 64
  %even_chunk = udiv i64 %count, %most_chunks
  %least_chunk = add i64 %even_chunk, 1
  %job.0 = insertvalue %Job poison, ptr %body, 0
  %job.1 = insertvalue %Job %job.0, ptr %context, 1
  %job.2 = insertvalue %Job %job.1, i64 %start, 2
  %job.3 = insertvalue %Job %job.2, i64 %count, 3
  %job.4 = insertvalue %Job %job.3, i64 %least_chunk, 4
  %job = insertvalue %Job %job.4, i64 %shares, 5
  store %Job %job, ptr @job
  store i64 0, ptr @claimed
  call void @note_owner_processor()
  store i64 -1, ptr @failure
  atomicrmw add ptr @state, i64 u0x180000000 seq_cst
  call void @wake(i64 %helpers)
  call void @run_chunks()
  call void @close_job()
  call void @set_rank(i64 0)
  %failure = load i64, ptr @failure
  store atomic i64 0, ptr @owned release, align 8
  %own_code = trunc i64 %failure to i32
  %interrupted = icmp eq i64 %failure, 0
  %code = select i1 %interrupted, i32 $python_error, i32 %own_code
  %fine = icmp eq i64 %failure, -1
  %status = select i1 %fine, i32 0, i32 %code
  ret i32 %status
}

define internal void @wake(i64 %count) {
entry:
  br label %look
look:
  %i = phi i64 [0, %entry], [%i.next, %next]
  %worker = getelementptr %Worker, ptr @workers, i64 %i
  %asleep = getelementptr %Worker, ptr %worker, i64 0, i32 1
  %was = atomicrmw xchg ptr %asleep, i64 0 seq_cst
  %sleeping = icmp ne i64 %was, 0
  br i1 %sleeping, label %rouse, label %next
rouse:
  %lock = load ptr, ptr %worker
  call void @PyThread_release_lock(ptr %lock)
  br label %next
next:
  %i.next = add i64 %i, 1
  %more = icmp slt i64 %i.next, %count
  br i1 %more, label %look, label %done
done:
  ret void
}

; Chunks shrink as the loop drains: few claims at first, and an even finish.
define internal void @run_chunks() {
entry:
  %job = load %Job, ptr @job
  %body = extractvalue %Job %job, 0
  %context = extractvalue %Job %job, 1
  %start = extractvalue %Job %job, 2
  %count = extractvalue %Job %job, 3
  %least_chunk = extractvalue %Job %job, 4
  %shares = extractvalue %Job %job, 5
  br label %look
look:
  %from = load atomic i64, ptr @claimed monotonic, align 8
  %left = sub i64 %count, %from
  %drained = icmp eq i64 %left, 0
  br i1 %drained, label %done, label %claim
claim:
  %share = udiv i64 %left, %shares
  %wanted = call i64 @llvm.umax.i64(i64 %share, i64 %least_chunk)
  %size = call i64 @llvm.umin.i64(i64 %wanted, i64 %left)
  %to = add i64 %from, %size
  %attempt = cmpxchg ptr @claimed, i64 %from, i64 %to monotonic monotonic
  %won = extractvalue { i64, i1 } %attempt, 1
  br i1 %won, label %run, label %look
run:
  %before = udiv i64 %from, %least_chunk
  %number = add i64 %before, 1
  %rank = shl i64 %number, 32
  call void @set_rank(i64 %rank)
  %first = add i64 %start, %from
  %last = add i64 %start, %to
  %status = call i32 %body(ptr %context, i64 %first, i64 %last)
  %fine = icmp eq i32 %status, 0
  br i1 %fine, label %look, label %fail
fail:
  %code = zext i32 %status to i64
  %failure = or i64 %rank, %code
  atomicrmw umin ptr @failure, i64 %failure monotonic
  store atomic i64 %count, ptr @claimed monotonic, align 8
  br label %done
done:
  ret void
}

define internal void @set_rank(i64 %rank) {
  %value = inttoptr i64 %rank to ptr
  call i32 @PyThread_tss_set(ptr @eqsat_rank_key, ptr %value)
  ret void
}

; Lets no more workers in, and waits for those inside.
define internal void @close_job() {
entry:
  atomicrmw and ptr @state, i64 u0xFFFFFFFF7FFFFFFF seq_cst
  br label %look
look:
  %spins = phi i64 [0, %entry], [%spins.next, %spin]
  %state = load atomic i64, ptr @state acquire, align 8
  %inside = trunc i64 %state to i32
  %empty = icmp eq i32 %inside, 0
  br i1 %empty, label %done, label %spin
spin:
  $pause
  %spins.next = add i64 %spins, 1
  %patient = icmp ult i64 %spins, $spins
  br i1 %patient, label %look, label %announce
announce:
  %before = atomicrmw or ptr @state, i64 u0x40000000 seq_cst
  %still_inside = trunc i64 %before to i32
  %just_emptied = icmp eq i32 %still_inside, 0
  br i1 %just_emptied, label %awake, label %sleep
sleep:
  %finished = load ptr, ptr @finished
  %woken = call i32 @PyThread_acquire_lock_timed(ptr %finished, i64 $longest_sleep, i32 0)
  %timed_out = icmp eq i32 %woken, 0
  br i1 %timed_out, label %heed_signals, label %awake
heed_signals:
  call void @set_rank(i64 u0x100000000)
  call i1 @eqsat_is_interrupted()
  br label %sleep
awake:
  atomicrmw and ptr @state, i64 u0xFFFFFFFF00000000 seq_cst
  br label %done
done:
  ret void
}

define internal void @work(ptr %worker) {
entry:
  br label %wait
wait:
  %seen = phi i64 [-1, %entry], [%seen, %join], [%number, %leave], [%number, %rouse_owner]
  %state = call i64 @await_job(ptr %worker, i64 %seen)
  br label %join
join:
  %joined = add i64 %state, 1
  %attempt = cmpxchg ptr @state, i64 %state, i64 %joined seq_cst monotonic
  %won = extractvalue { i64, i1 } %attempt, 1
  br i1 %won, label %leave, label %wait
leave:
  %number = lshr i64 %state, 32
  call void @run_chunks()
  %before = atomicrmw sub ptr @state, i64 1 seq_cst
  %flags = trunc i64 %before to i32
  %last_and_awaited = icmp eq i32 %flags, u0x40000001
  br i1 %last_and_awaited, label %rouse_owner, label %wait
rouse_owner:
  %finished = load ptr, ptr @finished
  call void @PyThread_release_lock(ptr %finished)
  br label %wait
}

; Returns the state once a job other than number `seen` is open. Spins at first, because the
; next loop usually follows at once and waking from a lock takes tens of microseconds.
define internal i64 @await_job(ptr %worker, i64 %seen) {
entry:
  %lock = load ptr, ptr %worker
  %asleep = getelementptr %Worker, ptr %worker, i64 0, i32 1
  %placement = getelementptr %Worker, ptr %worker, i64 0, i32 2
  br label %look
look:
  %spins = phi i64 [0, %entry], [%spins.next, %spin], [0, %sleep], [0, %retract]
  %state = load atomic i64, ptr @state seq_cst, align 8
  %fresh = call i1 @is_fresh(i64 %state, i64 %seen)
  br i1 %fresh, label %done, label %spin
spin:
  $pause
  %spins.next = add i64 %spins, 1
  %patient = icmp ult i64 %spins, $spins
  br i1 %patient, label %look, label %announce
announce:
  store atomic i64 1, ptr %asleep seq_cst, align 8
  %latest = load atomic i64, ptr @state seq_cst, align 8
  %arrived = call i1 @is_fresh(i64 %latest, i64 %seen)
  br i1 %arrived, label %retract, label %sleep
retract:
  ; If the owner cleared the flag first it also releases the lock, which must be taken again.
  %was = atomicrmw xchg ptr %asleep, i64 0 seq_cst
  %unnoticed = icmp ne i64 %was, 0
  br i1 %unnoticed, label %look, label %sleep
sleep:
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  call void @avoid_owner(ptr %placement)
  br label %look
done:
  call void @avoid_owner(ptr %placement)
  ret i64 %state
}

define internal i1 @is_fresh(i64 %state, i64 %seen) alwaysinline {
  %flags = trunc i64 %state to i32
  %open = icmp slt i32 %flags, 0
  %number = lshr i64 %state, 32
  %new = icmp ne i64 %number, %seen
  %fresh = and i1 %open, %new
  ret i1 %fresh
}
