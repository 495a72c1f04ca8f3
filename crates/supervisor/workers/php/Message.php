<?php

declare(strict_types=1);

namespace FissionConsole;

use Psr\Http\Message\StreamInterface;

/**
 * What PSR-7's requests and responses share. Parameters are `mixed` throughout, so that these
 * classes fit whichever version of the interfaces a function brings.
 */
trait Message
{
    use Immutable;

    /** @var array<string, list<string>> by lower-case name */
    private array $headers = [];
    private string $protocolVersion = '1.1';
    private StreamInterface $body;

    public function getProtocolVersion(): string
    {
        return $this->protocolVersion;
    }

    public function withProtocolVersion(mixed $version): static
    {
        return $this->with('protocolVersion', $version);
    }

    /** @return array<string, list<string>> */
    public function getHeaders(): array
    {
        $names = array_map(fn (int|string $name): string => ucwords("$name", '-'), array_keys($this->headers));
        return array_combine($names, $this->headers);
    }

    public function hasHeader(mixed $name): bool
    {
        return isset($this->headers[strtolower($name)]);
    }

    /** @return list<string> */
    public function getHeader(mixed $name): array
    {
        return $this->headers[strtolower($name)] ?? [];
    }

    public function getHeaderLine(mixed $name): string
    {
        return implode(', ', $this->getHeader($name));
    }

    public function withHeader(mixed $name, mixed $value): static
    {
        return $this->withoutHeader($name)->withAddedHeader($name, $value);
    }

    public function withAddedHeader(mixed $name, mixed $value): static
    {
        $copy = clone $this;
        $copy->addHeader($name, $value);
        return $copy;
    }

    public function withoutHeader(mixed $name): static
    {
        return $this->with('headers', array_diff_key($this->headers, [strtolower($name) => true]));
    }

    public function getBody(): StreamInterface
    {
        return $this->body;
    }

    public function withBody(mixed $body): static
    {
        return $this->with('body', $body);
    }

    private function addHeader(string $name, mixed $values): void
    {
        foreach ((array) $values as $value) {
            $this->headers[strtolower($name)][] = (string) $value;
        }
    }
}
