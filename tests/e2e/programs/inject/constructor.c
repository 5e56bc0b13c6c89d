/* Keeps places.c inside dlopen. */
void stay(void);

__attribute__((constructor)) static void begin(void)
{
	stay();
}
