//! What fills an agent's window.
