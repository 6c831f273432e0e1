cdef class Edge:
    cdef readonly Py_ssize_t n_weights  # its share of the weight vector
    cdef readonly Py_ssize_t width  # features that one pair can have
    cdef Py_ssize_t scratch  # floats that `send` may use
    cdef Py_ssize_t[2] size  # labels on each side

    cdef void send(
        self, int side, const float* w, const float* source, float* out, float* scratch
    ) noexcept nogil
    cdef int best(self, int side, const float* w, const float* source, int target) noexcept nogil
    cdef bint features(self, int first, int second, int* index, float* value) noexcept nogil
    cdef float score(self, const float* w, int first, int second) noexcept nogil
    cdef void scores(
        self, int side, const float* w, const int* targets, int n_targets,
        const int* sources, int n_sources, float* out,
    ) noexcept nogil
