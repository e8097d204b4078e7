//! Moves from start to end, on metadata alone.
