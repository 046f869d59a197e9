mod editing;
mod simulations;
