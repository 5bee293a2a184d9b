"""The flight recorder behind `watch`, for any framework: statistics of every step, and values of those that matter."""
