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

; A journal is the address of its newest entry. An entry's axes follow it, and then its elements.
%Entry = type { ptr, ptr, i64, i64 }                ; the entry before, first element, item size, rank
%Axis = type { i64, i64, i64, i64 }                 ; size, stride in bytes, two corners of a box

; Adds a box of an array to a journal, and returns `spent` and what that cost. Once that is more
; than the array's size it adds the whole array instead, and returns -1. Without room, -2.
define i64 @eqsat_save(ptr %journal, ptr %data, i64 %item_size, i64 %rank, ptr %axes, i64 %spent) {
entry:
  %whole_bytes = call i64 @box_bytes(i64 %item_size, i64 %rank, ptr %axes, i1 true)
  %part_bytes = call i64 @box_bytes(i64 %item_size, i64 %rank, ptr %axes, i1 false)
  %is_empty = icmp eq i64 %part_bytes, 0
  br i1 %is_empty, label %nothing, label %allocate
nothing:
  ret i64 %spent
allocate:
  %cost = add i64 %part_bytes, 512                  ; An entry takes as long as copying this much.
  %total = add i64 %spent, %cost
  %is_whole = icmp ugt i64 %total, %whole_bytes
  %bytes = select i1 %is_whole, i64 %whole_bytes, i64 %part_bytes
  %axes_bytes = mul i64 %rank, 32
  %head_bytes = add i64 %axes_bytes, 32
  %size = add i64 %head_bytes, %bytes
  %new = call ptr @eqsat_allocate(i64 %size)
  %no_room = icmp eq ptr %new, null
  br i1 %no_room, label %refuse, label %axes_loop
refuse:
  ret i64 -2
axes_loop:
  %k = phi i64 [0, %allocate], [%next_k, %one_axis]
  %first = phi ptr [%data, %allocate], [%next_first, %one_axis]
  %own_axes = getelementptr %Entry, ptr %new, i64 1
  %own_axis = getelementptr %Axis, ptr %own_axes, i64 %k
  %has_more = icmp slt i64 %k, %rank
  br i1 %has_more, label %one_axis, label %link
one_axis:
  %axis_at = getelementptr %Axis, ptr %axes, i64 %k
  %cut = call %Axis @cut_axis(ptr %axis_at, i1 %is_whole)
  store %Axis %cut, ptr %own_axis
  %stride = extractvalue %Axis %cut, 1
  %low = extractvalue %Axis %cut, 2
  %offset = mul i64 %low, %stride
  %next_first = getelementptr i8, ptr %first, i64 %offset
  %next_k = add i64 %k, 1
  br label %axes_loop
link:
  %older = load ptr, ptr %journal
  %head.0 = insertvalue %Entry poison, ptr %older, 0
  %head.1 = insertvalue %Entry %head.0, ptr %first, 1
  %head.2 = insertvalue %Entry %head.1, i64 %item_size, 2
  %head = insertvalue %Entry %head.2, i64 %rank, 3
  store %Entry %head, ptr %new
  store ptr %new, ptr %journal
  call ptr @copy_box(ptr %own_axis, ptr %first, i64 %item_size, i64 %rank, ptr %own_axes, i1 false)
  %result = select i1 %is_whole, i64 -1, i64 %total
  ret i64 %result
}

; Empties a journal. With `undo` it puts back what it holds, from the newest to the oldest.
define void @eqsat_settle(ptr %journal, i1 %undo) {
entry:
  br label %next
next:
  %newest = load ptr, ptr %journal
  %is_empty = icmp eq ptr %newest, null
  br i1 %is_empty, label %done, label %take
take:
  %head = load %Entry, ptr %newest
  %older = extractvalue %Entry %head, 0
  store ptr %older, ptr %journal
  br i1 %undo, label %put_back, label %drop
put_back:
  %first = extractvalue %Entry %head, 1
  %item_size = extractvalue %Entry %head, 2
  %rank = extractvalue %Entry %head, 3
  %axes = getelementptr %Entry, ptr %newest, i64 1
  %elements = getelementptr %Axis, ptr %axes, i64 %rank
  call ptr @copy_box(ptr %elements, ptr %first, i64 %item_size, i64 %rank, ptr %axes, i1 true)
  br label %drop
drop:
  call void @eqsat_free(ptr %newest)
  br label %next
done:
  ret void
}

; The part of an axis between its corners, or all of it: its size, its stride and where it starts.
define internal %Axis @cut_axis(ptr %at, i1 %is_whole) alwaysinline {
  %axis = load %Axis, ptr %at
  %size = extractvalue %Axis %axis, 0
  %one = extractvalue %Axis %axis, 2
  %other = extractvalue %Axis %axis, 3
  %end = sub i64 %size, 1
  %least = call i64 @llvm.smin.i64(i64 %one, i64 %other)
  %greatest = call i64 @llvm.smax.i64(i64 %one, i64 %other)
  %inside_low = call i64 @llvm.smax.i64(i64 %least, i64 0)
  %inside_high = call i64 @llvm.smin.i64(i64 %greatest, i64 %end)
  %low = select i1 %is_whole, i64 0, i64 %inside_low
  %high = select i1 %is_whole, i64 %end, i64 %inside_high
  %is_empty = icmp slt i64 %high, %low
  %reach = sub i64 %high, %low
  %some = add i64 %reach, 1
  %count = select i1 %is_empty, i64 0, i64 %some
  %cut.0 = insertvalue %Axis %axis, i64 %count, 0
  %cut = insertvalue %Axis %cut.0, i64 %low, 2
  ret %Axis %cut
}

define internal i64 @box_bytes(i64 %item_size, i64 %rank, ptr %axes, i1 %is_whole) {
entry:
  br label %next
next:
  %k = phi i64 [0, %entry], [%next_k, %one_axis]
  %bytes = phi i64 [%item_size, %entry], [%more, %one_axis]
  %has_more = icmp slt i64 %k, %rank
  br i1 %has_more, label %one_axis, label %done
one_axis:
  %axis_at = getelementptr %Axis, ptr %axes, i64 %k
  %cut = call %Axis @cut_axis(ptr %axis_at, i1 %is_whole)
  %count = extractvalue %Axis %cut, 0
  %more = mul i64 %bytes, %count
  %next_k = add i64 %k, 1
  br label %next
done:
  ret i64 %bytes
}

; Packs a box that is not empty, or with `back` unpacks it. Returns the end of the packed elements.
define internal ptr @copy_box(ptr %packed, ptr %first, i64 %item_size, i64 %rank, ptr %axes, i1 %back) {
entry:
  %is_element = icmp eq i64 %rank, 0
  br i1 %is_element, label %run, label %axis
axis:
  %outer = load %Axis, ptr %axes
  %count = extractvalue %Axis %outer, 0
  %stride = extractvalue %Axis %outer, 1
  %inner_rank = sub i64 %rank, 1
  %inner_axes = getelementptr %Axis, ptr %axes, i64 1
  %row_bytes = mul i64 %count, %item_size
  %is_last = icmp eq i64 %rank, 1
  %has_no_gaps = icmp eq i64 %stride, %item_size
  %is_run = and i1 %is_last, %has_no_gaps
  br i1 %is_run, label %run, label %each
each:
  %k = phi i64 [0, %axis], [%next_k, %each]
  %rest = phi ptr [%packed, %axis], [%end, %each]
  %offset = mul i64 %k, %stride
  %part = getelementptr i8, ptr %first, i64 %offset
  %end = call ptr @copy_box(ptr %rest, ptr %part, i64 %item_size, i64 %inner_rank, ptr %inner_axes, i1 %back)
  %next_k = add i64 %k, 1
  %has_more = icmp slt i64 %next_k, %count
  br i1 %has_more, label %each, label %done
done:
  ret ptr %end
run:
  %bytes = phi i64 [%item_size, %entry], [%row_bytes, %axis]
  %from = select i1 %back, ptr %packed, ptr %first
  %to = select i1 %back, ptr %first, ptr %packed
  call void @llvm.memcpy(ptr %to, ptr %from, i64 %bytes, i1 false)
  %after = getelementptr i8, ptr %packed, i64 %bytes
  ret ptr %after
}
