weir.yaml(5) "weir" "File formats"

# NAME

weir.yaml - the rules that weir enforces

# DESCRIPTION

@opening docs/rules.md

*weir check* validates the file, and *weir up* loads it.

# TOP LEVEL

@section docs/rules.md Top level

## List files

@section docs/lists.md Layouts

# SERVICE

@section docs/rules.md A service

# LIMIT

@section docs/rules.md A limit

# REFUSALS

@opening docs/refusals.md

## Bans

@section docs/refusals.md Bans

# BREAKER

@opening docs/breakers.md

# SYSTEM PROTECTION

@opening docs/system.md

## What is shed

@section docs/system.md What is shed

# FLEET

@opening docs/fleet.md

@section docs/fleet.md The fleet section

## Pushed rules

@section docs/fleet.md Rules

## Shared budgets

@section docs/fleet.md Budgets

# WHAT A BROAD RULE NEVER STARVES

@section docs/rules.md What a broad rule never starves

# FRAGMENTS AND STRAY PACKETS

@section docs/rules.md Fragments and stray packets

# CAPACITY

@section docs/rules.md Capacity

# LARGEST SIZES

@section docs/rules.md Size limits

# SEE ALSO

*weir*(8)

The whole manual and example rules are in _/usr/share/doc/weir_, or in _share/doc/weir_ under the
prefix at which weir was installed.
