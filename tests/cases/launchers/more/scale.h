void launch_scale(const float* in, float* out, int n, float by);
int blocks_for(int n);
