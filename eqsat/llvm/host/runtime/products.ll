; Matrix products by BLAS, with no call into Python.

; Where a matrix lies: its first element, and its sizes and strides in elements.
%Matrix = type { ptr, i64, i64, i64, i64 }

@eqsat_gemm = global [2 x ptr] zeroinitializer      ; for float32 and float64; null if not found
@float_one = internal constant float 1.0
@double_one = internal constant double 1.0
@any_zero = internal constant i64 0

; Returns false, having done nothing, if BLAS cannot take these matrices as they lie.
; BLAS is column-major, so it is asked for the transpose of the product. Its integers may have 32
; bits or 64, and on a little-endian machine a pointer to 64 serves both.
define i1 @eqsat_multiply(i1 %is_double, ptr %left, ptr %right, ptr %out) {
entry:
  %words = alloca [6 x i64]
  %left_way = getelementptr i64, ptr %words, i64 0
  %left_leading = getelementptr i64, ptr %words, i64 1
  %right_way = getelementptr i64, ptr %words, i64 2
  %right_leading = getelementptr i64, ptr %words, i64 3
  %out_way = getelementptr i64, ptr %words, i64 4
  %out_leading = getelementptr i64, ptr %words, i64 5
  %left_fits = call i1 @describe(ptr %left, ptr %left_way, ptr %left_leading)
  %right_fits = call i1 @describe(ptr %right, ptr %right_way, ptr %right_leading)
  %out_fits = call i1 @describe(ptr %out, ptr %out_way, ptr %out_leading)
  %way = load i64, ptr %out_way
  %by_rows = icmp eq i64 %way, 78
  %which = zext i1 %is_double to i64
  %gemm_at = getelementptr ptr, ptr @eqsat_gemm, i64 %which
  %gemm = load ptr, ptr %gemm_at
  %found = icmp ne ptr %gemm, null
  %operands_fit = and i1 %left_fits, %right_fits
  %result_fits = and i1 %out_fits, %by_rows
  %all_fit = and i1 %operands_fit, %result_fits
  %can = and i1 %all_fit, %found
  br i1 %can, label %multiply, label %done
multiply:
  %rows = getelementptr %Matrix, ptr %left, i64 0, i32 1
  %inner = getelementptr %Matrix, ptr %left, i64 0, i32 2
  %columns = getelementptr %Matrix, ptr %right, i64 0, i32 2
  %left_data = load ptr, ptr %left
  %right_data = load ptr, ptr %right
  %out_data = load ptr, ptr %out
  %one = select i1 %is_double, ptr @double_one, ptr @float_one
  call void %gemm(ptr %right_way, ptr %left_way, ptr %columns, ptr %rows, ptr %inner, ptr %one,
                  ptr %right_data, ptr %right_leading, ptr %left_data, ptr %left_leading,
                  ptr @any_zero, ptr %out_data, ptr %out_leading, i64 1, i64 1)
  br label %done
done:
  ret i1 %can
}

; Gives "N" for a matrix that lies by rows and else "T", and its leading dimension.
define internal i1 @describe(ptr %at, ptr %way, ptr %leading) {
  %matrix = load %Matrix, ptr %at
  %rows = extractvalue %Matrix %matrix, 1
  %columns = extractvalue %Matrix %matrix, 2
  %down = extractvalue %Matrix %matrix, 3
  %across = extractvalue %Matrix %matrix, 4
  %by_rows = icmp eq i64 %across, 1
  %letter = select i1 %by_rows, i64 78, i64 84
  %short_step = select i1 %by_rows, i64 %across, i64 %down
  %long_step = select i1 %by_rows, i64 %down, i64 %across
  %run = select i1 %by_rows, i64 %columns, i64 %rows
  store i64 %letter, ptr %way
  store i64 %long_step, ptr %leading
  %is_dense = icmp eq i64 %short_step, 1
  %is_spaced = icmp sge i64 %long_step, %run
  %shortest = call i64 @llvm.smin.i64(i64 %rows, i64 %columns)
  %is_filled = icmp sgt i64 %shortest, 0
  %some_bits = or i64 %rows, %columns
  %all_bits = or i64 %some_bits, %long_step
  %is_narrow = icmp ult i64 %all_bits, 2147483648
  %lies_well = and i1 %is_dense, %is_spaced
  %is_countable = and i1 %is_filled, %is_narrow
  %fits = and i1 %lies_well, %is_countable
  ret i1 %fits
}
