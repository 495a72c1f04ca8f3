<?php

declare(strict_types=1);

namespace FissionConsole;

use Psr\Http\Message\UriInterface;

/** A PSR-7 URI. */
final class Uri implements UriInterface
{
    use Immutable;

    private string $scheme = 'http';
    private string $userInfo = '';
    private string $host;
    private ?int $port;
    private string $fragment = '';

    public function __construct(string $authority, private string $path, private string $query)
    {
        $parts = parse_url("//$authority");
        $this->host = $parts['host'] ?? 'localhost';
        $this->port = $parts['port'] ?? null;
    }

    public function __toString(): string
    {
        return "$this->scheme://{$this->getAuthority()}$this->path"
            . ($this->query === '' ? '' : "?$this->query")
            . ($this->fragment === '' ? '' : "#$this->fragment");
    }

    public function getAuthority(): string
    {
        return ($this->userInfo === '' ? '' : "$this->userInfo@") . $this->host . ($this->port ? ":$this->port" : '');
    }

    public function getUserInfo(): string
    {
        return $this->userInfo;
    }

    public function withUserInfo(mixed $user, mixed $password = null): static
    {
        return $this->with('userInfo', $password === null ? $user : "$user:$password");
    }

    public function getScheme(): string
    {
        return $this->scheme;
    }

    public function withScheme(mixed $scheme): static
    {
        return $this->with('scheme', $scheme);
    }

    public function getHost(): string
    {
        return $this->host;
    }

    public function withHost(mixed $host): static
    {
        return $this->with('host', $host);
    }

    public function getPort(): ?int
    {
        return $this->port;
    }

    public function withPort(mixed $port): static
    {
        return $this->with('port', $port);
    }

    public function getPath(): string
    {
        return $this->path;
    }

    public function withPath(mixed $path): static
    {
        return $this->with('path', $path);
    }

    public function getQuery(): string
    {
        return $this->query;
    }

    public function withQuery(mixed $query): static
    {
        return $this->with('query', $query);
    }

    public function getFragment(): string
    {
        return $this->fragment;
    }

    public function withFragment(mixed $fragment): static
    {
        return $this->with('fragment', $fragment);
    }
}
