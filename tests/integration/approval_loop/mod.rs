//! A proposal's life, from an agent's call to the upstream's answer.

mod life;
