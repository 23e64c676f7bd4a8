import type { ComponentChildren } from 'preact';

interface FigureProps {
  readonly label: string;
  readonly value: string;
  readonly caption?: ComponentChildren;
}

/** A row of headline numbers. Its children are `Figure`s. */
export const Figures = ({ children }: { readonly children: ComponentChildren }) => <dl class="figures">{children}</dl>;

export const Figure = ({ label, value, caption }: FigureProps) => (
  <div class="figure">
    <dt>{label}</dt>
    <dd class="value">{value}</dd>
    {caption && <dd>{caption}</dd>}
  </div>
);
