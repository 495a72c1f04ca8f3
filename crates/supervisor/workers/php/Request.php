<?php

declare(strict_types=1);

namespace FissionConsole;

use Psr\Http\Message\ServerRequestInterface;
use Psr\Http\Message\UriInterface;

/** A PSR-7 server request. The route's parameters are its attributes. */
final class Request implements ServerRequestInterface
{
    use Message;

    private string $method;
    private UriInterface $uri;
    private string $target;
    /** @var array<string, mixed> */
    private array $attributes;
    /** @var array<string, mixed> */
    private array $query = [];
    /** @var array<string, string> */
    private array $cookies = [];
    /** @var array<string, mixed> */
    private array $uploadedFiles = [];
    private mixed $parsedBody = null;

    public function __construct(Frame $call)
    {
        ['method' => $this->method, 'path' => $path, 'query' => $query, 'params' => $this->attributes] = $call->head;
        foreach ($call->head['headers'] as [$name, $value]) {
            $this->addHeader($name, $value);
        }
        $this->body = new Stream($call->body);
        $this->uri = new Uri($this->getHeaderLine('host'), $path, $query);
        $this->target = $query === '' ? $path : "$path?$query";
        parse_str($query, $this->query);
        preg_match_all('/([^=;\s]+)=([^;]*)/', implode(';', $this->getHeader('cookie')), $cookies);
        $this->cookies = array_combine($cookies[1], array_map(urldecode(...), $cookies[2]));
        $this->parsedBody = self::parseBody($call->body, strtolower($this->getHeaderLine('content-type')));
    }

    public function getRequestTarget(): string
    {
        return $this->target;
    }

    public function withRequestTarget(mixed $requestTarget): static
    {
        return $this->with('target', $requestTarget);
    }

    public function getMethod(): string
    {
        return $this->method;
    }

    public function withMethod(mixed $method): static
    {
        return $this->with('method', $method);
    }

    public function getUri(): UriInterface
    {
        return $this->uri;
    }

    public function withUri(mixed $uri, mixed $preserveHost = false): static
    {
        $copy = $this->with('uri', $uri);
        return $preserveHost ? $copy : $copy->withHeader('host', $uri->getHost());
    }

    /** @return array<string, string> */
    public function getServerParams(): array
    {
        $params = ['REQUEST_METHOD' => $this->method, 'REQUEST_URI' => $this->target];
        foreach ($this->headers as $name => $values) {
            $params['HTTP_' . strtoupper(strtr("$name", '-', '_'))] = implode(', ', $values);
        }
        return $params + ['QUERY_STRING' => $this->uri->getQuery()];
    }

    /** @return array<string, string> */
    public function getCookieParams(): array
    {
        return $this->cookies;
    }

    public function withCookieParams(mixed $cookies): static
    {
        return $this->with('cookies', $cookies);
    }

    /** @return array<string, mixed> */
    public function getQueryParams(): array
    {
        return $this->query;
    }

    public function withQueryParams(mixed $query): static
    {
        return $this->with('query', $query);
    }

    /** @return array<string, mixed> */
    public function getUploadedFiles(): array
    {
        return $this->uploadedFiles;
    }

    public function withUploadedFiles(mixed $uploadedFiles): static
    {
        return $this->with('uploadedFiles', $uploadedFiles);
    }

    public function getParsedBody(): mixed
    {
        return $this->parsedBody;
    }

    public function withParsedBody(mixed $data): static
    {
        return $this->with('parsedBody', $data);
    }

    /** @return array<string, mixed> */
    public function getAttributes(): array
    {
        return $this->attributes;
    }

    public function getAttribute(mixed $name, mixed $default = null): mixed
    {
        return $this->attributes[$name] ?? $default;
    }

    public function withAttribute(mixed $name, mixed $value): static
    {
        return $this->with('attributes', [$name => $value] + $this->attributes);
    }

    public function withoutAttribute(mixed $name): static
    {
        return $this->with('attributes', array_diff_key($this->attributes, [$name => true]));
    }

    /** @return array<mixed>|null */
    private static function parseBody(string $body, string $type): ?array
    {
        $isForm = str_starts_with($type, 'application/x-www-form-urlencoded');
        // `curl -d` labels JSON as a form.
        if ($isForm || str_contains($type, 'json')) {
            $json = json_decode(Bom::strip($body), true);
            if (is_array($json)) {
                return $json;
            }
        }
        if ($isForm) {
            parse_str($body, $form);
            return $form;
        }
        return null;
    }
}
