; Memory for buffers and results. None of it needs the GIL.
;
; Touching fresh pages costs about ten times a simple kernel, so a few large blocks are kept for
; reuse. A thread takes a block out of its slot before looking at it, which needs no lock and
; leaves nothing half done at a fork. Large blocks come from NumPy's allocator, for its huge pages.

%Header = type { ptr, i64 }                         ; just below a block: its allocation, its size

@kept = internal global [$kept_blocks x ptr] zeroinitializer
@kept_bytes = internal global i64 0
@next_victim = internal global i64 0

; NumPy's PyDataMem_Handler, through which result arrays resize and free their data.
@eqsat_handler = constant { [127 x i8], i8, ptr, ptr, ptr, ptr, ptr } {
  [127 x i8] c"$handler_name", i8 1, ptr null,
  ptr @handler_malloc, ptr @handler_calloc, ptr @handler_realloc, ptr @handler_free
}

declare ptr @malloc(i64)
declare void @free(ptr)
declare ptr @numpy_malloc(ptr, i64)
declare void @numpy_free(ptr, ptr, i64)

; Returns null if there is no room.
define ptr @eqsat_allocate(i64 %size) {
entry:
  %small = icmp ult i64 %size, $large_block
  br i1 %small, label %from_malloc, label %large
from_malloc:
  %small_size = add i64 %size, 80
  %small_raw = call ptr @malloc(i64 %small_size)
  %small_block = call ptr @place(ptr %small_raw, i64 %size, i64 64)
  ret ptr %small_block
large:
  %absurd = icmp ugt i64 %size, $largest_block
  br i1 %absurd, label %refuse, label %search
search:
  %reused = call ptr @take_kept(i64 %size)
  %found = icmp ne ptr %reused, null
  br i1 %found, label %reuse, label %from_numpy
reuse:
  ret ptr %reused
from_numpy:
  ; At the start of a page, stores trail the loads from NumPy's own arrays modulo 4096, so the
  ; processor never mistakes one for the other.
  %large_size = add i64 %size, 4112
  %large_raw = call ptr @numpy_malloc(ptr null, i64 %large_size)
  %large_block = call ptr @place(ptr %large_raw, i64 %size, i64 4096)
  ret ptr %large_block
refuse:
  ret ptr null
}

define void @eqsat_free(ptr %block) {
entry:
  %absent = icmp eq ptr %block, null
  br i1 %absent, label %done, label %measure
measure:
  %size = call i64 @size_of(ptr %block)
  %small = icmp ult i64 %size, $large_block
  br i1 %small, label %to_malloc, label %large
to_malloc:
  %header = getelementptr %Header, ptr %block, i64 -1
  %raw = load ptr, ptr %header
  call void @free(ptr %raw)
  br label %done
large:
  call void @keep(ptr %block, i64 %size)
  br label %done
done:
  ret void
}

define void @eqsat_free_all(ptr %blocks, i64 %count) {
entry:
  br label %free
free:
  %i = phi i64 [0, %entry], [%i.next, %free]
  %slot = getelementptr ptr, ptr %blocks, i64 %i
  %block = load ptr, ptr %slot
  call void @eqsat_free(ptr %block)
  %i.next = add i64 %i, 1
  %more = icmp ult i64 %i.next, %count
  br i1 %more, label %free, label %done
done:
  ret void
}

; Fills `copy` with `count` elements of a buffer from `position` on, and zeros where it has none.
define void @eqsat_copy_part(ptr %copy, i64 %count, ptr %data, i64 %available, i64 %position, i64 %item_size) {
entry:
  %bytes = mul i64 %count, %item_size
  call void @llvm.memset.p0.i64(ptr %copy, i8 0, i64 %bytes, i1 false)
  %end = call i64 @llvm.sadd.sat.i64(i64 %position, i64 %count)
  %from = call i64 @llvm.smax.i64(i64 %position, i64 0)
  %to = call i64 @llvm.smin.i64(i64 %end, i64 %available)
  %meets = icmp slt i64 %from, %to
  br i1 %meets, label %move, label %done
move:
  %skipped = sub i64 %from, %position
  %moved = sub i64 %to, %from
  %skipped_bytes = mul i64 %skipped, %item_size
  %from_bytes = mul i64 %from, %item_size
  %moved_bytes = mul i64 %moved, %item_size
  %target = getelementptr i8, ptr %copy, i64 %skipped_bytes
  %source = getelementptr i8, ptr %data, i64 %from_bytes
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %source, i64 %moved_bytes, i1 false)
  br label %done
done:
  ret void
}

define internal ptr @place(ptr %raw, i64 %size, i64 %alignment) {
entry:
  %failed = icmp eq ptr %raw, null
  br i1 %failed, label %refuse, label %align
align:
  %earliest = getelementptr %Header, ptr %raw, i64 1
  %address = ptrtoint ptr %earliest to i64
  %negated = sub i64 0, %address
  %low_bits = sub i64 %alignment, 1
  %padding = and i64 %negated, %low_bits
  %block = getelementptr i8, ptr %earliest, i64 %padding
  %header = getelementptr %Header, ptr %block, i64 -1
  %size_field = getelementptr %Header, ptr %block, i64 -1, i32 1
  store ptr %raw, ptr %header
  store i64 %size, ptr %size_field
  ret ptr %block
refuse:
  ret ptr null
}

define internal i64 @size_of(ptr %block) alwaysinline {
  %size_field = getelementptr %Header, ptr %block, i64 -1, i32 1
  %size = load i64, ptr %size_field
  ret i64 %size
}

; A kept block that holds `size` bytes and at most a quarter more, or null.
define internal ptr @take_kept(i64 %size) {
entry:
  %slack = lshr i64 %size, 2
  br label %look
look:
  %i = phi i64 [0, %entry], [%i.next, %next]
  %slot = getelementptr ptr, ptr @kept, i64 %i
  %block = atomicrmw xchg ptr %slot, ptr null acq_rel
  %empty = icmp eq ptr %block, null
  br i1 %empty, label %next, label %measure
measure:
  %capacity = call i64 @size_of(ptr %block)
  %excess = sub i64 %capacity, %size
  %fits = icmp ule i64 %excess, %slack
  br i1 %fits, label %take, label %put_back
take:
  atomicrmw sub ptr @kept_bytes, i64 %capacity monotonic
  ret ptr %block
put_back:
  call void @replace(ptr %slot, ptr %block)
  br label %next
next:
  %i.next = add i64 %i, 1
  %more = icmp ult i64 %i.next, $kept_blocks
  br i1 %more, label %look, label %none
none:
  ret ptr null
}

; Puts a block in an empty slot or else in the next victim's, then evicts down to the budget.
define internal void @keep(ptr %block, i64 %size) {
entry:
  atomicrmw add ptr @kept_bytes, i64 %size monotonic
  %too_large = icmp ugt i64 %size, $kept_bytes
  br i1 %too_large, label %refuse, label %look
refuse:
  call void @release(ptr %block)
  ret void
look:
  %i = phi i64 [0, %entry], [%i.next, %next]
  %slot = getelementptr ptr, ptr @kept, i64 %i
  %attempt = cmpxchg ptr %slot, ptr null, ptr %block acq_rel monotonic
  %placed = extractvalue { ptr, i1 } %attempt, 1
  br i1 %placed, label %weigh, label %next
next:
  %i.next = add i64 %i, 1
  %more = icmp ult i64 %i.next, $kept_blocks
  br i1 %more, label %look, label %displace
displace:
  call void @replace_victim(ptr %block)
  br label %weigh
weigh:
  %evicted = phi i64 [0, %look], [0, %displace], [%evicted.next, %evict]
  %total = load atomic i64, ptr @kept_bytes monotonic, align 8
  %over = icmp ugt i64 %total, $kept_bytes
  %untried = icmp ult i64 %evicted, $kept_blocks
  %shrink = and i1 %over, %untried
  br i1 %shrink, label %evict, label %done
evict:
  call void @replace_victim(ptr null)
  %evicted.next = add i64 %evicted, 1
  br label %weigh
done:
  ret void
}

define internal void @replace_victim(ptr %block) {
  %turn = atomicrmw add ptr @next_victim, i64 1 monotonic
  %i = urem i64 %turn, $kept_blocks
  %slot = getelementptr ptr, ptr @kept, i64 %i
  call void @replace(ptr %slot, ptr %block)
  ret void
}

define internal void @replace(ptr %slot, ptr %block) {
entry:
  %old = atomicrmw xchg ptr %slot, ptr %block acq_rel
  %empty = icmp eq ptr %old, null
  br i1 %empty, label %done, label %evict
evict:
  call void @release(ptr %old)
  br label %done
done:
  ret void
}

define internal void @release(ptr %block) {
  %size = call i64 @size_of(ptr %block)
  atomicrmw sub ptr @kept_bytes, i64 %size monotonic
  %header = getelementptr %Header, ptr %block, i64 -1
  %raw = load ptr, ptr %header
  call void @numpy_free(ptr null, ptr %raw, i64 %size)
  ret void
}

define internal ptr @handler_malloc(ptr %context, i64 %size) {
  %block = call ptr @eqsat_allocate(i64 %size)
  ret ptr %block
}

define internal ptr @handler_calloc(ptr %context, i64 %count, i64 %element_size) {
entry:
  %size = mul i64 %count, %element_size
  %block = call ptr @eqsat_allocate(i64 %size)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %done, label %clear
clear:
  call void @llvm.memset.p0.i64(ptr %block, i8 0, i64 %size, i1 false)
  br label %done
done:
  ret ptr %block
}

define internal ptr @handler_realloc(ptr %context, ptr %old, i64 %size) {
entry:
  %block = call ptr @eqsat_allocate(i64 %size)
  %allocated = icmp ne ptr %block, null
  %present = icmp ne ptr %old, null
  %movable = and i1 %allocated, %present
  br i1 %movable, label %move, label %done
move:
  %old_size = call i64 @size_of(ptr %old)
  %common = call i64 @llvm.umin.i64(i64 %size, i64 %old_size)
  call void @llvm.memcpy.p0.p0.i64(ptr %block, ptr %old, i64 %common, i1 false)
  call void @eqsat_free(ptr %old)
  br label %done
done:
  ret ptr %block
}

define internal void @handler_free(ptr %context, ptr %block, i64 %size) {
  call void @eqsat_free(ptr %block)
  ret void
}
