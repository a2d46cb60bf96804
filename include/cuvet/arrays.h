// Typed arrays, views, copies and launches. BLAS, mdspan and Thrust have headers of their own.
#pragma once

#include "array.h"
#include "copy.h"
#include "launch.h"
