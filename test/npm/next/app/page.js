export const dynamic = 'force-dynamic';

export default function Page() {
  return <h1>{`Rendered for ${process.env.SCALWS_APP}`}</h1>;
}
