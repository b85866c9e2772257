// The entry of a stand-in for NVIDIA's driver. It hands every request for a function to driver.py, in the same process.
int PyGILState_Ensure(void);
void PyGILState_Release(int);
int PyRun_SimpleStringFlags(const char *, void *);

void *(*stand_in_function)(const char *name, int version);

int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long flags, int *status) {
  if (!stand_in_function) {
    int state = PyGILState_Ensure();
    PyRun_SimpleStringFlags("import runpy, sys; sys.stand_in = runpy.run_path('" FOLDER "/driver.py')", 0);
    PyGILState_Release(state);
  }
  *function = stand_in_function ? stand_in_function(name, version) : 0;
  if (status) *status = !*function;
  return *function ? 0 : 500;
}
