; Keeps workers off the processor of the thread that they are meant to help.
;
; Linux tends to wake a thread where its waker runs, and may leave it there for a long time while
; other processors idle. A worker that finds itself there gives that one processor up.

@owner_processor = internal global i32 -1

declare i32 @sched_getcpu()
declare i32 @sched_getaffinity(i32, i64, ptr)
declare i32 @sched_setaffinity(i32, i64, ptr)

define internal void @note_owner_processor() {
  %processor = call i32 @sched_getcpu()
  store atomic i32 %processor, ptr @owner_processor monotonic, align 4
  ret void
}

; `given_up` is the word and the bit that this worker last cleared in its affinity, and now restores.
define internal void @avoid_owner(ptr %given_up) {
entry:
  %affinity = alloca [$affinity_words x i64]
  %processor = call i32 @sched_getcpu()
  %owners = load atomic i32, ptr @owner_processor monotonic, align 4
  %shared = icmp eq i32 %processor, %owners
  %word = lshr i32 %processor, 6
  %representable = icmp ult i32 %word, $affinity_words
  %crowded = and i1 %shared, %representable
  br i1 %crowded, label %ask, label %done
ask:
  %bytes = mul i64 $affinity_words, 8
  %asked = call i32 @sched_getaffinity(i32 0, i64 %bytes, ptr %affinity)
  %known = icmp eq i32 %asked, 0
  br i1 %known, label %move, label %done
move:
  %old_word = load i64, ptr %given_up
  %old_bit_at = getelementptr i64, ptr %given_up, i64 1
  %old_bit = load i64, ptr %old_bit_at
  %old_at = getelementptr i64, ptr %affinity, i64 %old_word
  %without_old = load i64, ptr %old_at
  %with_old = or i64 %without_old, %old_bit
  store i64 %with_old, ptr %old_at
  %new_word = zext i32 %word to i64
  %number = zext i32 %processor to i64
  %position = and i64 %number, 63
  %new_bit = shl i64 1, %position
  %others = xor i64 %new_bit, -1
  %new_at = getelementptr i64, ptr %affinity, i64 %new_word
  %with_new = load i64, ptr %new_at
  %without_new = and i64 %with_new, %others
  store i64 %without_new, ptr %new_at
  %told = call i32 @sched_setaffinity(i32 0, i64 %bytes, ptr %affinity)
  %moved = icmp eq i32 %told, 0
  br i1 %moved, label %remember, label %done
remember:
  store i64 %new_word, ptr %given_up
  store i64 %new_bit, ptr %old_bit_at
  br label %done
done:
  ret void
}
