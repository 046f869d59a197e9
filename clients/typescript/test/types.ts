// It is compiled against the installed declarations, and never run.

import { Client, type RecommendRequest, UploadError } from "nextup-client";

interface Product {
  id: number;
  added: Date;
}

export async function use(client: Client, products: AsyncIterable<Product>): Promise<string> {
  const request: RecommendRequest = { history: [7, { id: "mug" }], filter: { price: { $lt: 5 } } };
  await client.putItems(products);
  await client.addEvents({ user: 1, item: "mug", time: new Date() }).catch((error: unknown) => {
    if (!(error instanceof UploadError)) throw error;
    return client.addEvents(error.remaining);
  });
  const saved = await client.admin.getPlacement("home");
  await client.admin.putPlacement("home", { ...saved, request });
  await client.admin.putPlacement("home", {});

  // @ts-expect-error There is no such field.
  await client.recommend({ limt: 3 });
  // @ts-expect-error There is no such strategy.
  await client.recommendBatch([{ strategy: "best" }]);
  // @ts-expect-error An event needs an item.
  await client.addEvents([{ user: "ann" }]);
  // @ts-expect-error An item needs an id.
  await client.putItems([{ title: "Mug" }]);

  return (await client.admin.waitForJob(1)).stage;
}
