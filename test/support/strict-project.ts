/** The compiler options of a user's project that checks its plugins strictly. */
export const STRICT_COMPILER_OPTIONS = {
  strict: true,
  module: 'nodenext',
  target: 'es2023',
  types: [],
  skipLibCheck: true,
  noEmit: true,
};
