// Fits each program to the rules as it is loaded. The verifier removes the code that the settings
// rule out, but not the loads and tests of those settings, nor the work that was done for that
// code.
#pragma once

// Has libbpf do this for the programs whose sections are named "weir/" and their type.
void specialise_register(void);
