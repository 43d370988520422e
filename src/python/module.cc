// infini._core: the engine and the operators, for the package in python/infini to wrap.
#include <nanobind/nanobind.h>

#include "python/devices.h"
#include "python/errors.h"
#include "python/gil.h"
#include "python/graph_builder.h"
#include "python/groups.h"
#include "python/models.h"
#include "python/operators.h"
#include "python/plain_runs.h"

NB_MODULE(_core, module) {
  // A model that is still alive when the interpreter exits is no fault.
  nanobind::set_leak_warnings(false);
  infini::python::WaitForCallsAtExit();
  infini::python::DefineErrors(module);
  infini::python::DefineDevices(module);
  infini::python::DefineOperators(module);
  infini::python::DefineGroups(module);
  infini::python::DefineModels(module);
  infini::python::DefinePlainRuns(module);
  infini::python::DefineGraphBuilder(module);
  module.attr("version") = INFINI_VERSION;
}
