#pragma once

// Marks a public symbol. The libraries hide everything else.
#define INFINI_API __attribute__((visibility("default")))
