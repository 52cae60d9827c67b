/* One real holds this model's wide numbers well enough. */
static inline wide widen(real a) { return a; }
static inline real narrow(wide a) { return a; }
static inline wide add(wide a, wide b) { return a + b; }
static inline wide times(wide a, wide b) { return a * b; }
