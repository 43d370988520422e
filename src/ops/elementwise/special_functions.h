// Functions that the standard library lacks, to about the precision of a double.
#pragma once

namespace infini::ops {

double Digamma(double x);
double InverseErf(double y);

}  // namespace infini::ops
