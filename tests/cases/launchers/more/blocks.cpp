int blocks_for(int n) { return (n + THREADS - 1) / THREADS; }
