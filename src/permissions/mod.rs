//! Rules and modes in; allow, ask or deny out.
