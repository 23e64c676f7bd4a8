/** Without a fraction, the bar shows that work of unknown length is going on. */
export const ProgressBar = ({ label, fraction }: { readonly label: string; readonly fraction?: number }) => (
  <progress aria-label={label} value={fraction} />
);
