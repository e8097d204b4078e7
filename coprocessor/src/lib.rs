//! Users' Lua code in a sandbox.
