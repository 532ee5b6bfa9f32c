"""As much of the CMake language as test files use. What it cannot know, it does not guess."""
