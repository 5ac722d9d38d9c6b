/* Tells ThreadSanitizer how stopping the world orders threads, which it cannot see in an ordinary interpreter.
   Threads that merely run side by side stay unordered. `make races` links this in. */
void __tsan_acquire(void *), __tsan_release(void *);
void __real__PyEval_StopTheWorld(void *), __real__PyEval_StartTheWorld(void *);
static char stopped, resumed;

#pragma GCC visibility push(hidden)
static void may_be_stopped_here(void) { __tsan_acquire(&resumed); __tsan_release(&stopped); }
void __cyg_profile_func_enter(void *function, void *caller) { may_be_stopped_here(); }
void __cyg_profile_func_exit(void *function, void *caller) { may_be_stopped_here(); }
void __wrap__PyEval_StopTheWorld(void *interpreter) { __real__PyEval_StopTheWorld(interpreter); __tsan_acquire(&stopped); }
void __wrap__PyEval_StartTheWorld(void *interpreter) { __tsan_release(&resumed); __real__PyEval_StartTheWorld(interpreter); }
