import com.google.gson.Gson;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Date;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import qunar.tc.qmq.Message;
import qunar.tc.qmq.MessageSendStateListener;
import qunar.tc.qmq.NeedRetryException;
import qunar.tc.qmq.PullConsumer;
import qunar.tc.qmq.SubscribeParam;
import qunar.tc.qmq.TagType;
import qunar.tc.qmq.base.BaseMessage;
import qunar.tc.qmq.consumer.MessageConsumerProvider;
import qunar.tc.qmq.producer.MessageProducerProvider;

/** Runs QMQ's client for the Go tests: a JSON command on each line in, a JSON event on each line out. */
public final class Driver {
    /** These mirror the types of the Go package. */
    static final class Content {
        String subject, id;
        Set<String> tags = Set.of();
        Map<String, String> pairs = Map.of();
        long delayMillis;
        int maxRetries;
        boolean sync;
    }

    static final class Consumer {
        String name, subject, group;
        TagType mode;
        Set<String> tags;
        boolean broadcast, manual;
    }

    static final class Command {
        Content send;
        Consumer consume;
    }

    private static final Gson JSON = new Gson();
    private static final PrintStream EVENTS = System.out;
    private static final ExecutorService THREADS = Executors.newCachedThreadPool();
    private static final MessageProducerProvider PRODUCER = new MessageProducerProvider();
    private static String metaServer;

    public static void main(String[] args) throws Exception {
        System.setOut(System.err);
        metaServer = args[0];
        PRODUCER.setAppCode("interop");
        PRODUCER.setMetaServer(metaServer);
        PRODUCER.init();
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = input.readLine()) != null; ) {
            Command command = JSON.fromJson(line, Command.class);
            if (command.send != null) {
                THREADS.execute(() -> send(command.send));
            } else {
                consume(command.consume);
            }
        }
        System.exit(0);
    }

    private static void send(Content content) {
        var message = (BaseMessage) PRODUCER.generateMessage(content.subject);
        message.setMessageId(content.id);
        message.setSyncSend(content.sync);
        content.tags.forEach(message::addTag);
        content.pairs.forEach(message::setLargeString);
        if (content.delayMillis > 0) {
            message.setDelayTime(content.delayMillis, TimeUnit.MILLISECONDS);
        }
        if (content.maxRetries > 0) {
            message.setMaxRetryNum(content.maxRetries);
        }
        PRODUCER.sendMessage(message, new MessageSendStateListener() {
            @Override
            public void onSuccess(Message sent) {
                write(Map.of("source", "sent", "id", content.id));
            }

            @Override
            public void onFailed(Message sent) {
                write(Map.of("source", "failed", "id", content.id));
            }
        });
    }

    /** Each consumer has a client id of its own, as if it ran in a separate process. */
    private static void consume(Consumer c) {
        var provider = new MessageConsumerProvider();
        provider.setAppCode("interop");
        provider.setMetaServer(metaServer);
        provider.setClientIdProvider(() -> "host.example@@" + c.name);
        provider.init();
        if (!c.manual) {
            var param = new SubscribeParam.SubscribeParamBuilder().setBroadcast(c.broadcast).setTagType(c.mode).setTags(c.tags);
            provider.addListener(c.subject, c.group, message -> handle(c, message), THREADS, param.create());
            return;
        }
        PullConsumer puller = provider.getOrCreatePullConsumer(c.subject, c.group, c.broadcast);
        puller.online();
        THREADS.execute(() -> {
            while (true) {
                for (Message message : puller.pull(10, 500)) {
                    try {
                        handle(c, message);
                        message.ack(0, null);
                    } catch (RuntimeException failure) {
                        message.ack(0, failure);
                    }
                }
            }
        });
    }

    /** A message's own pairs say how many deliveries fail, and whether the handler names a time for the next. */
    private static void handle(Consumer c, Message message) {
        var pairs = new HashMap<String, String>();
        for (String key : message.getAttrs().keySet()) {
            String whole = key.replaceFirst("#part\\d+$", "");
            pairs.computeIfAbsent(whole, message::getLargeString);
        }
        write(Map.of("source", c.name, "id", message.getMessageId(), "subject", message.getSubject(),
            "tags", List.copyOf(message.getTags()), "pairs", pairs, "times", message.times(), "atMillis", System.currentTimeMillis()));
        if (message.times() > message.getIntProperty("failures")) {
            return;
        }
        long retryMillis = message.getLongProperty("retryMillis");
        if (retryMillis > 0) {
            throw new NeedRetryException(new Date(System.currentTimeMillis() + retryMillis), "as asked");
        }
        throw new IllegalStateException("as asked");
    }

    private static void write(Map<String, ?> event) {
        EVENTS.writeBytes((JSON.toJson(event) + "\n").getBytes(StandardCharsets.UTF_8));
    }
}
