openapi: 3.0.3
info: {title: Shop, version: "1"}
servers:
  - url: https://shop.test/{version}
    variables: {version: {default: v2}}
paths:
  /orders/{order-id}:
    parameters:
      - {name: order-id, in: path, required: true, schema: {type: integer}}
    get:
      operationId: getOrder
      parameters:
        - {name: draft, in: query, schema: {type: boolean, default: false}}
        - {name: tag, in: query, schema: {type: array, items: {type: string}}}
        - {name: fields, in: query, explode: false, schema: {type: array, items: {type: string}}}
        - name: page
          in: query
          style: deepObject
          schema: {type: object, properties: {size: {type: integer}}}
        - {name: theme, in: cookie, schema: {type: string}}
      responses:
        200: {description: The order}
    put:
      operationId: replaceOrder
      summary: "Replace an order: all of it"
      parameters:
        - $ref: "#/components/parameters/IfMatch"
        - {name: Idempotency-Key, in: header, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/xml: {}
          application/json: {schema: {$ref: "#/components/schemas/Order"}}
      responses:
        412: {description: The order has changed}
    head: {}
  /photos:
    post:
      requestBody: {content: {multipart/form-data: {}}}
    put:
      requestBody: {$ref: "common.yaml#/Photo"}
    delete:
      servers: [{url: "https://files.test"}]
    get: {$ref: "photos.yaml"}
components:
  parameters:
    IfMatch: {name: If-Match, in: header, required: true, schema: {type: string}}
  schemas:
    Order:
      type: object
      required: [id, total]
      properties:
        id: {type: integer, readOnly: true}
        total: {type: number, minimum: 0, exclusiveMinimum: true}
        note: {type: string, nullable: true, pattern: "^(?!x)"}
        parent: {$ref: "#/components/schemas/Order"}
